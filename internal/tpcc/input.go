package tpcc

import (
	"cmp"
	"slices"
)

// The types below hold what the user of a terminal enters. w and d are a warehouse and a district.

type newOrder struct {
	w, d, customer int
	lines          []line
}

type line struct{ item, supplier, quantity int }

// A who names a customer by number, or by last name if the number is 0.
type who struct {
	w, d, id int
	last     string
}

type payment struct {
	w, d     int
	customer who
	amount   float64
}

type orderStatus struct{ customer who }

type delivery struct{ w, carrier int }

type stockLevel struct{ w, d, threshold int }

// A user makes up the transactions of one terminal.
type user struct {
	dice
	Size
	w, d int // d is only for stock levels
	deck []func(*user) transaction
}

func newUser(size Size, terminal int) *user {
	return &user{dice: newDice(0, terminal+1), Size: size, w: terminal%size.Warehouses + 1, d: terminal/size.Warehouses%districts + 1}
}

// next deals from a shuffled deck of 23 cards, which gives the specification's mix.
func (u *user) next() transaction {
	if len(u.deck) == 0 {
		u.deck = append(slices.Repeat([]func(*user) transaction{(*user).newOrder, (*user).payment}, 10),
			(*user).orderStatus, (*user).delivery, (*user).stockLevel)
		u.Shuffle(len(u.deck), func(i, j int) { u.deck[i], u.deck[j] = u.deck[j], u.deck[i] })
	}
	card := u.deck[0]
	u.deck = u.deck[1:]
	return card(u)
}

// elsewhere returns another warehouse, if there is one.
func (u *user) elsewhere() int {
	return (u.w+u.IntN(max(u.Warehouses-1, 1)))%u.Warehouses + 1
}

func (u *user) district() int { return u.between(1, districts) }

func (u *user) customerID() int { return u.skewed(customerSkew, 1, u.Customers) }

func (u *user) customer(w, d int) who {
	if u.percent(60) {
		return who{w: w, d: d, last: lastName(u.skewed(runNameSkew, 0, u.names()-1))}
	}
	return who{w: w, d: d, id: u.customerID()}
}

func (u *user) newOrder() transaction {
	o := newOrder{u.w, u.district(), u.customerID(), make([]line, u.between(5, 15))}
	for i := range o.lines {
		if o.lines[i] = (line{u.skewed(itemSkew, 1, u.Items), u.w, u.between(1, 10)}); u.percent(1) {
			o.lines[i].supplier = u.elsewhere()
		}
	}
	if u.percent(1) {
		o.lines[0].item = u.Items + 1
	}
	// One order of locking stock rules out deadlocks. It also puts an unknown item last, where the specification wants it.
	slices.SortFunc(o.lines, func(a, b line) int { return cmp.Or(a.item-b.item, a.supplier-b.supplier) })
	return o
}

func (u *user) payment() transaction {
	p := payment{w: u.w, d: u.district(), amount: float64(u.between(100, 500_000)) / 100}
	if u.percent(15) {
		p.customer = u.customer(u.elsewhere(), u.district())
	} else {
		p.customer = u.customer(p.w, p.d)
	}
	return p
}

func (u *user) orderStatus() transaction { return orderStatus{u.customer(u.w, u.district())} }

func (u *user) delivery() transaction { return delivery{u.w, u.between(1, 10)} }

func (u *user) stockLevel() transaction { return stockLevel{u.w, u.d, u.between(10, 20)} }
