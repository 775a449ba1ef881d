package manual

import (
	"flag"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "draw docs/speed.svg anew")

// The chart has a bar for each row of the tables with a column "Sherd / Citus", on a logarithmic scale.
func TestTheChartShowsTheTables(t *testing.T) {
	const path, line, origin, doubling = "../../docs/speed.svg", 16, 400, 55
	var bars strings.Builder
	y, column := 30, -1
	for row := range strings.Lines(pages(t)["../../docs/speed.md"]) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		if i := slices.Index(cells, "Sherd / Citus"); i >= 0 || !strings.HasPrefix(row, "|") {
			if column = i; i >= 0 {
				y += line / 2
			}
			continue
		} else if column < 0 || strings.HasPrefix(row, "|---") {
			continue
		}
		ratio, err := strconv.ParseFloat(cells[column], 64)
		require.NoError(t, err, row)
		end, colour := origin+int(doubling*math.Log2(ratio)), "#2b6cb0"
		if ratio < 1 {
			colour = "#c05621"
		}
		fmt.Fprintf(&bars, `<text x="345" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%d" height="11" fill="%s"/><text x="%d" y="%[1]d">%[8]s</text>`+"\n",
			y+10, html.EscapeString(strings.ReplaceAll(cells[0], "`", "")), min(origin, end), y, max(end-origin, origin-end), colour, max(origin, end)+4, cells[column])
		y += line
	}
	chart := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="820" height="%d" font-family="sans-serif" font-size="11">
<rect width="100%%" height="100%%" fill="white"/>
<text x="345" y="20" text-anchor="end" font-weight="bold">Sherd's speed, as a multiple of Citus's</text>
<path d="M%d 26V%d" stroke="#444"/><text x="%[2]d" y="20" text-anchor="middle">1</text>
<path d="M%[4]d 26V%[3]d" stroke="#bbb"/><text x="%[4]d" y="20" text-anchor="middle">2</text>
%[5]s</svg>
`, y+10, origin, y, origin+doubling, bars.String())
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(chart), 0o644))
	}
	drawn, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, chart, string(drawn), "run this test with -update")
}
