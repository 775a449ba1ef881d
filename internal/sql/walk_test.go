package sql

import (
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
)

func TestWalkMatchesProtobufReflection(t *testing.T) {
	for _, text := range corpus(t) {
		tree := mustParse(t, text)
		var want, got []*pg.Node
		require.NoError(t, protorange.Options{Stable: true}.Range(tree.ProtoReflect(), func(path protopath.Values) error {
			if m, ok := path.Index(-1).Value.Interface().(interface{ Interface() proto.Message }); ok {
				if n, ok := m.Interface().(*pg.Node); ok && n.Node != nil {
					want = append(want, n)
				}
			}
			return nil
		}, nil))
		Walk(tree, func(n *pg.Node) bool {
			got = append(got, n)
			return true
		})
		require.Len(t, got, len(want), text)
		for i := range got {
			require.Same(t, want[i], got[i], text)
		}
	}
}

func TestWalkSkipsAndReplaces(t *testing.T) {
	tree := mustParse(t, "SELECT f(1), $1, 4")
	var seen []int32
	Walk(tree.GetSelectStmt(), func(n *pg.Node) bool {
		if n.GetParamRef() != nil {
			n.Node = pg.MakeListNode([]*pg.Node{pg.MakeAConstIntNode(2, 0), nil, {}, pg.MakeAConstIntNode(3, 0)}).Node
		}
		if c := n.GetAConst(); c != nil {
			seen = append(seen, c.GetIval().Ival)
		}
		return n.GetFuncCall() == nil
	})
	require.Equal(t, []int32{2, 3, 4}, seen)

	for _, root := range []proto.Message{nil, (*pg.Node)(nil), (*pg.SelectStmt)(nil), &pg.Node{}} {
		Walk(root, func(*pg.Node) bool {
			t.Fatal("visited nothing")
			return true
		})
	}
}

func TestCloneAndEqual(t *testing.T) {
	for _, text := range corpus(t) {
		tree := mustParse(t, text)
		twin := Clone(tree)
		require.True(t, proto.Equal(tree, twin), text)
		require.True(t, Equal(tree, mustParse(t, "  "+text)), text)
		Walk(twin, func(n *pg.Node) bool {
			old := n.Node
			n.Node = pg.MakeStrNode("changed").Node
			require.False(t, Equal(tree, twin), text)
			n.Node = old
			return true
		})
	}
	require.Nil(t, Clone[*pg.Node](nil))
	require.False(t, Equal(&pg.CreateTableSpaceStmt{Location: "a"}, &pg.CreateTableSpaceStmt{Location: "b"}))
	require.False(t, Equal(mustParse(t, "SELECT 0"), mustParse(t, "SELECT ''")))
	require.False(t, Equal(mustParse(t, "TABLE t"), mustParse(t, "TABLE ONLY t")))
}

func BenchmarkWalk(b *testing.B) {
	tree := mustParse(b, pointQuery)
	for b.Loop() {
		Walk(tree, func(*pg.Node) bool { return true })
	}
}

func BenchmarkClone(b *testing.B) {
	tree := mustParse(b, pointQuery)
	for b.Loop() {
		Clone(tree)
	}
}
