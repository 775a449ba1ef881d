package admin

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/cluster"
	"sherd/internal/pgerr"
	"sherd/internal/stats"
)

// coordinatorsErrand, in place of a node, asks the coordinators. The command is a cluster.Topic, or cancel or terminate and a process id.
// The caller can read the answer, so that holds only what the caller may see.
const coordinatorsErrand = -2

const hidden = "<insufficient privilege>"

var beyondASCII = regexp.MustCompile(`[^\x00-\x7f]`)

// viewer is what sherd.viewer says of the caller.
type viewer struct {
	// All says that it has the rights of pg_read_all_stats, and Roles whose others it has.
	All   bool
	Roles []uint32
	// Unicode says that its database can hold any character.
	Unicode bool
}

func (v viewer) sees(role uint32) bool { return v.All || slices.Contains(v.Roles, role) }

func askCoordinators(c *cluster.Client, view cluster.View, command string) (answer, error) {
	if verb, pid, ok := strings.Cut(command, " "); ok {
		return signal(c, view, verb, pid)
	}
	var v viewer
	result, err := view.Home.Query("SELECT sherd.viewer()")
	if err == nil {
		err = json.Unmarshal([]byte(result.Value()), &v)
	}
	topic := cluster.Topic(command)
	switch {
	case err != nil:
	case topic == cluster.Tenants && !v.All:
		err = pgerr.New(pgerrcode.InsufficientPrivilege, "permission denied for view citus_stat_tenants").WithHint("It takes the rights of pg_monitor or pg_read_all_stats.")
	case topic == cluster.ResetStatements || topic == cluster.ResetTenants:
		_, err = view.Home.Query("SELECT sherd.check_admin()")
	}
	if err != nil {
		return answer{}, cluster.Redact(err)
	}
	report, err := c.DB.Cluster.Gather(topic, c.DB.Name)
	if err == nil && report.Missing > 0 {
		_, err = view.Home.Query("SELECT sherd.warn_of_silence($1)", strconv.Itoa(report.Missing))
	}
	for i := range report.Sessions {
		if s := &report.Sessions[i]; !v.sees(s.RoleOID) {
			s.Identity = stats.Identity{PID: s.PID, Database: s.Database, Role: s.Role, RoleOID: s.RoleOID}
			s.Activity = stats.Activity{Application: s.Application, Query: hidden}
		}
	}
	for i := range report.Statements {
		if s := &report.Statements[i]; !v.sees(s.Role) {
			s.ID, s.Query, s.Hint = 0, hidden, ""
		}
	}
	text, _ := json.Marshal(map[cluster.Topic]any{cluster.Sessions: report.Sessions, cluster.Statements: report.Statements, cluster.Tenants: report.Tenants}[topic])
	if string(text) == "null" {
		text = []byte("[]")
	} else if !v.Unicode {
		text = beyondASCII.ReplaceAll(text, []byte("?"))
	}
	return answer{true, cluster.ASCII(text)}, err
}

// signal fails as PostgreSQL does if the caller may not, and otherwise says whether the session is there.
func signal(c *cluster.Client, view cluster.View, verb, pid string) (answer, error) {
	report, err := c.DB.Cluster.Gather(cluster.Sessions, "")
	i := slices.IndexFunc(report.Sessions, func(s stats.SessionRow) bool { return strconv.FormatUint(uint64(s.PID), 10) == pid })
	if err != nil || i < 0 {
		return answer{true, "false"}, err
	}
	s := report.Sessions[i]
	if _, err := view.Home.Query("SELECT sherd.check_signal($1, $2)", strconv.FormatUint(uint64(s.RoleOID), 10), verb); err != nil {
		return answer{}, cluster.Redact(err)
	}
	c.DB.Cluster.Signal(s.PID, verb == "terminate")
	return answer{true, "true"}, nil
}
