package tpch

import "strings"

// The specification's lists of values.
var (
	regions = []string{"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"}
	nations = []struct {
		name   string
		region int
	}{
		{"ALGERIA", 0}, {"ARGENTINA", 1}, {"BRAZIL", 1}, {"CANADA", 1}, {"EGYPT", 4},
		{"ETHIOPIA", 0}, {"FRANCE", 3}, {"GERMANY", 3}, {"INDIA", 2}, {"INDONESIA", 2},
		{"IRAN", 4}, {"IRAQ", 4}, {"JAPAN", 2}, {"JORDAN", 4}, {"KENYA", 0},
		{"MOROCCO", 0}, {"MOZAMBIQUE", 0}, {"PERU", 1}, {"CHINA", 2}, {"ROMANIA", 3},
		{"SAUDI ARABIA", 4}, {"VIETNAM", 2}, {"RUSSIA", 3}, {"UNITED KINGDOM", 3}, {"UNITED STATES", 1},
	}
	typeSizes      = strings.Fields("STANDARD SMALL MEDIUM LARGE ECONOMY PROMO")
	typeFinishes   = strings.Fields("ANODIZED BURNISHED PLATED POLISHED BRUSHED")
	typeMetals     = strings.Fields("TIN NICKEL BRASS STEEL COPPER")
	containerSizes = strings.Fields("SM LG MED JUMBO WRAP")
	containerKinds = strings.Fields("CASE BOX BAG JAR PKG PACK CAN DRUM")
	segments       = strings.Fields("AUTOMOBILE BUILDING FURNITURE MACHINERY HOUSEHOLD")
	priorities     = []string{"1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"}
	instructions   = []string{"DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"}
	modes          = []string{"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"}
	colors         = strings.Fields(`almond antique aquamarine azure beige bisque black blanched blue blush brown
		burlywood burnished chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger
		drab firebrick floral forest frosted gainsboro ghost goldenrod green grey honeydew hot indian ivory khaki
		lace lavender lawn lemon light lime linen magenta maroon medium metallic midnight mint misty moccasin navajo
		navy olive orange orchid pale papaya peach peru pink plum powder puff purple red rose rosy royal saddle salmon
		sandy seashell sienna sky slate smoke snow spring steel tan thistle tomato turquoise violet wheat white yellow`)
)

// commentWords stands in for the specification's grammar. It is of a size that leaves
// "special ... requests", which query 13 excludes, in about one order in a hundred.
var commentWords = strings.Fields(`special requests pending packages unusual accounts express deposits regular
	final ironic even bold silent furiously carefully quickly slyly blithely sleep wake haggle nag cajole boost
	above across against along among the foxes ideas theodolites instructions platelets`)
