package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sherd/internal/agent"
	"sherd/internal/catalog"
	"sherd/internal/node"
)

func switchoverCommand() *cobra.Command {
	var of homeFlags
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "switchover [NODE...]",
		Short: "Have a node's standby become its primary, with no error for clients",
		Long: `Have a node's standby become its primary. The old primary comes back as a standby.

NODE is an id in pg_dist_node, or the host:port of one of the node's servers. With none,
every node that has a standby is switched, in turn. New transactions wait meanwhile.`,
		RunE: func(cmd *cobra.Command, wanted []string) error {
			c, err := of.open()
			if err != nil {
				return err
			}
			defer c.Close()
			d, err := c.Database(c.Pools.Service().Database)
			if err != nil {
				return err
			}
			v, err := d.Current()
			if err != nil {
				return err
			}
			nodes, err := chooseNodes(v.Map, wanted)
			for i := 0; err == nil && i < len(nodes); i++ {
				var now node.Address
				if now, err = agent.Switchover(cmd.Context(), nodes[i].Pool, d.Name, patience); err == nil {
					cmd.Printf("The primary of node %d is now %s.\n", nodes[i].ID, now)
				}
			}
			return err
		},
	}
	of.addTo(cmd)
	cmd.Flags().DurationVar(&patience, "wait", 5*time.Second, "how long open transactions may take before the switch is given up")
	return cmd
}

func chooseNodes(m *catalog.Map, wanted []string) (nodes []*catalog.Node, err error) {
	for _, name := range wanted {
		i := slices.IndexFunc(m.Nodes, func(n *catalog.Node) bool {
			return name == strconv.Itoa(int(n.ID)) || slices.ContainsFunc(append(n.Pool.Servers(), n.Pool.Address()), func(a node.Address) bool { return a.String() == name })
		})
		if i < 0 {
			return nil, fmt.Errorf("%q is neither the id of a primary in pg_dist_node nor the host:port of a server", name)
		}
		nodes = append(nodes, m.Nodes[i])
	}
	if len(wanted) == 0 {
		nodes = slices.DeleteFunc(slices.Clone(m.Nodes), func(n *catalog.Node) bool { return n.Pool.Servers() == nil })
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("none of the %d nodes has a standby", len(m.Nodes))
	}
	return nodes, nil
}
