package cluster

import (
	"time"

	"sherd/internal/node"
)

// healthPatience is how long a node has to answer.
const healthPatience = time.Second

// Health is how a coordinator finds a node.
type Health struct {
	ID      int32  `json:"nodeid"`
	Address string `json:"address"`
	// Problem is "" if it answers.
	Problem string `json:"problem"`
	// Latency is the seconds that the answer has taken.
	Latency float64 `json:"latency"`
	node.Usage
}

// Health asks each node of the last map at once, and needs none of them.
func (d *Database) Health() []Health {
	v := d.latest.Load()
	if v == nil {
		return []Health{{Address: d.Cluster.Pools.Home().Address().String(), Problem: "it has not answered yet"}}
	}
	all, answers := make([]Health, len(v.Map.Nodes)), make(chan func(), len(v.Map.Nodes))
	for i, n := range v.Map.Nodes {
		all[i] = Health{ID: n.ID, Address: n.Pool.Address().String(), Problem: "it does not answer", Usage: n.Pool.Usage()}
		go func() {
			// Those who ask meanwhile share the answer, so a silent node holds one connection.
			took, err, _ := d.probes.Do(n.Pool.Address().String(), func() (_ any, err error) {
				var took time.Duration
				err = n.Pool.Service(d.Name, func(c *node.Conn) error {
					began := time.Now()
					_, err := c.Query("SELECT")
					took = time.Since(began)
					return err
				})
				return took, err
			})
			answers <- func() {
				if all[i].Problem, all[i].Latency = "", took.(time.Duration).Seconds(); err != nil {
					all[i].Problem = err.Error()
				}
			}
		}()
	}
	timeout := time.After(healthPatience)
	for range all {
		select {
		case note := <-answers:
			note()
		case <-timeout:
			return all
		}
	}
	return all
}
