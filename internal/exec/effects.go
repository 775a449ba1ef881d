package exec

import (
	"slices"
	"strings"

	"sherd/internal/admin"
	"sherd/internal/catalog"
	"sherd/internal/placement"
	"sherd/internal/reference"
	"sherd/internal/wire"
)

// What a statement has done on the home node to settings, reference tables and the map must then reach the other nodes.

func (x *run) followUp() error {
	effects := x.plan.Effects
	effects.Settings = x.settingChanges()
	if err := x.spread(x.home(), effects, x.alone && !x.plan.Firing.Diverts && x.plan.Cascades == nil); err != nil || x.plan.Cascades == nil {
		return err
	}
	return placement.Relocate(x.Client, x.plan.Cascades.Nodes, x.plan.Cascades)
}

// FollowUp spreads the effects of code that has just run on the home node, in the open transaction.
func (r *Runner) FollowUp(home *catalog.Node, effects catalog.Effects) error {
	return r.spread(home, effects, false)
}

func (r *Runner) spread(home *catalog.Node, effects catalog.Effects, alone bool) error {
	if len(effects.Settings) > 0 {
		if err := r.OnSettings(home, effects.Settings); err != nil {
			return err
		}
	}
	if effects.Has(catalog.WritesReference) {
		if err := reference.Propagate(r.Client); err != nil {
			return err
		}
	}
	switch {
	case !effects.Has(catalog.Manages):
		return nil
	case alone:
		return admin.AfterAlone(r.Client)
	}
	return admin.After(r.Client)
}

// settingChanges lists what the statement may have set. An empty name stands for any built-in parameter.
func (x *run) settingChanges() []catalog.SettingChange {
	changes := slices.Clone(x.plan.Settings)
	for _, call := range x.plan.SetConfigs {
		var change catalog.SettingChange
		if call.Name != nil {
			name, _ := x.value(*call.Name)
			if change.Name = strings.ToLower(string(name)); name == nil {
				continue
			}
		}
		local, format := x.value(call.Local)
		text := strings.ToLower(strings.TrimSpace(string(local)))
		change.Local = format == wire.Binary && text == "\x01" || text == "on" || text != "" && strings.Contains("ty1", text[:1])
		changes = append(changes, change)
	}
	return changes
}
