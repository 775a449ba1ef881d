// @ts-check
// Logs in, and keeps asking for each part by itself, so that a slow one holds up no other.
import { element } from "./draw.js";
import { panels, verdict } from "./panels.js";

/** The milliseconds between the questions for each part. */
const pauses = { pulse: 2000, nodes: 4000, sessions: 4000, lock_waits: 2000, tenants: 4000, statements: 4000, jobs: 4000, shards: 15000 };

/** @type {import("./panels.js").State} */
const state = { pulse: {}, parts: {}, errors: {} };

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

function draw() {
  if (!state.pulse.nodes) return;
  const [className, textContent] = state.errors.pulse ? ["bad", "The coordinator does not answer"] : verdict(state);
  Object.assign(byId("verdict"), { className, textContent });
  byId("console").hidden = false;
  if (!getSelection()?.isCollapsed) return; // a statement or a pid is being copied
  for (const [id, panel] of Object.entries(panels)) {
    if (id !== "nodes" && state.errors[id]) {
      byId(id).replaceChildren(element("span", "warn", state.errors[id]));
    } else if (id === "nodes" || !(id in pauses) || state.parts[id]) {
      byId(id).replaceChildren(...panel(state, state.parts[id]));
    }
  }
}

/** @type {(part: string, pause: number) => Promise<void>} */
async function follow(part, pause) {
  for (;;) {
    try {
      const response = await fetch(`api/${part}`);
      if (response.status === 401) {
        byId("console").hidden = true;
        byId("login").hidden = false;
        return;
      }
      if (!response.ok) throw new Error(await response.text());
      if (part === "pulse") state.pulse = await response.json();
      else state.parts[part] = await response.json();
      delete state.errors[part];
    } catch (error) {
      state.errors[part] = /** @type {Error} */ (error).message;
    }
    draw();
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = /** @type {any} */ (new FormData(/** @type {HTMLFormElement} */ (event.target)));
  const response = await fetch("api/login", { method: "POST", body: new URLSearchParams(fields) });
  if (response.ok) location.reload();
  else byId("refusal").textContent = await response.text();
});

byId("logout").addEventListener("click", async () => {
  await fetch("api/logout", { method: "POST" });
  location.reload();
});

for (const [part, pause] of Object.entries(pauses)) follow(part, pause);
