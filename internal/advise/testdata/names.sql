-- Names that need quotes, or would end a comment or a string.
CREATE SCHEMA "My App";
CREATE TABLE "My App"."Organizations" ("Id" text COLLATE "C" PRIMARY KEY);
CREATE TABLE "My App"."order" ("select" int CONSTRAINT "pk (1)" PRIMARY KEY, "OrganizationId" text COLLATE "C" NOT NULL REFERENCES "My App"."Organizations");
CREATE TABLE "My App"."it's ""odd""\
DROP TABLE x; %s" ("a)b" int PRIMARY KEY, "o'rder%d" int NOT NULL CONSTRAINT "fk
x" REFERENCES "My App"."order", "ONLY" int);
CREATE UNIQUE INDEX "ix (ONLY)" ON "My App"."it's ""odd""\
DROP TABLE x; %s" ("ONLY");
CREATE TABLE "Größe" ("número" int PRIMARY KEY);
CREATE TABLE invoices (id int PRIMARY KEY);
CREATE TABLE invoice_lines (invoice int REFERENCES invoices, n int, PRIMARY KEY (invoice, n));
CREATE TABLE readers (id int PRIMARY KEY, name text);
CREATE TABLE secrets (id int PRIMARY KEY);
CREATE POLICY known ON secrets USING (EXISTS (SELECT FROM readers WHERE name = current_user));
INSERT INTO "My App"."Organizations" VALUES ('a'), ('b');
INSERT INTO "My App"."order" VALUES (1, 'a'), (2, 'b');
INSERT INTO "My App"."it's ""odd""\
DROP TABLE x; %s" VALUES (1, 1, 1), (2, 2, 2);
