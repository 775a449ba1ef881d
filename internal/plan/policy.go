package plan

import (
	"slices"
	"strings"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// checkPolicies makes sure that wherever a table's row is, its policies can be evaluated.
func (p *planner) checkPolicies(r *catalog.Relation) { p.fail(p.policyError(r, nil)) }

func (p *planner) policyError(r *catalog.Relation, checking []*catalog.Relation) error {
	if len(r.Policies) == 0 || slices.Contains(checking, r) {
		return nil
	}
	stmt, err := bind.ParseFragment("SELECT ROW(" + strings.Join(r.Policies, ", ") + ") FROM " + r.SQL())
	if err != nil {
		return err
	}
	tree := p.bind(stmt)
	if tree.Sites != nil && p.callsStayWithRow(tree) {
		outer := p.native
		p.native, p.plan.Firing.confined = true, true
		tree, p.native = p.bind(stmt), outer
	}
	q := tree.Root
	effects := catalog.SettingsOf(strings.Join(r.Policies, ", "))
	for _, other := range tree.Relations {
		effects.Add(catalog.SettingsOf(other.View))
	}
	effects.Add(q.Effects)
	// What a policy leaves in the back end is the session's.
	if lasting := effects.Traits & (catalog.PinsHome | catalog.UsesSequences | catalog.WritesReference); lasting != 0 || len(effects.Settings) > 0 {
		p.plan.Add(catalog.Effects{Traits: lasting | catalog.UsesHome, Settings: effects.Settings})
	}
	p.anySequence = p.anySequence || effects.Has(catalog.UsesSequences)
	right := !q.Uses(catalog.Distributed)
	switch {
	case slices.ContainsFunc(q.Tables[1:], isColumnar):
		return pgerr.Unsupported("a row security policy of %q reads a columnar table", r.Name).WithHint("Make that a row table.")
	case !p.nodes.Divided():
		return p.otherPolicies(tree, append(slices.Clip(checking), r))
	case effects.Refusal != "":
		return Refuse(effects)
	case r.Placement != catalog.Local && len(effects.Settings) > 0:
		return pgerr.Unsupported("a row security policy of %q changes a setting, and would do so on a worker", r.Name).
			WithHint("Change the setting before the statement.")
	}
	if r.Placement != catalog.Local {
		right = !q.Uses(catalog.Local) && !q.Effects.Has(catalog.UsesHome) && (right || clean(p.layouts(tree, q)) != nil)
	}
	if !right && p.err == nil {
		return pgerr.Unsupported("a row security policy of %q reads rows that are on other nodes", r.Name).
			WithHint("A policy can read reference tables, and co-located tables by the row's distribution column.")
	}
	if r.Placement == catalog.Distributed && slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool { return level != q && level.Uses(catalog.Distributed) }) {
		p.plan.Firing.confined = true
	}
	return p.otherPolicies(tree, append(slices.Clip(checking), r))
}

func (p *planner) otherPolicies(tree *bind.Tree, checking []*catalog.Relation) error {
	for _, other := range tree.Relations {
		if err := p.policyError(other, checking); err != nil {
			return err
		}
	}
	return nil
}
