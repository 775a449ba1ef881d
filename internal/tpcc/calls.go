package tpcc

// The calls of functions.sql. They are functions in a select list because that is the one form
// of prepared call that Citus sends to a worker.

func (o newOrder) call() (string, []any) {
	var items, suppliers, quantities []int32
	for _, l := range o.lines {
		items, suppliers, quantities = append(items, int32(l.item)), append(suppliers, int32(l.supplier)), append(quantities, int32(l.quantity))
	}
	return "SELECT bench_tpcc.new_order($1, $2, $3, $4, $5, $6)", []any{o.w, o.d, o.customer, items, suppliers, quantities}
}

func (p payment) call() (string, []any) {
	c := p.customer
	return "SELECT bench_tpcc.payment($1, $2, $3, $4, $5, $6, $7)", []any{p.w, p.d, c.w, c.d, c.id, c.last, p.amount}
}

func (o orderStatus) call() (string, []any) {
	c := o.customer
	return "SELECT bench_tpcc.order_status($1, $2, $3, $4)", []any{c.w, c.d, c.id, c.last}
}

func (v delivery) call() (string, []any) {
	return "SELECT bench_tpcc.delivery($1, $2)", []any{v.w, v.carrier}
}

func (l stockLevel) call() (string, []any) {
	return "SELECT bench_tpcc.stock_level($1, $2, $3)", []any{l.w, l.d, l.threshold}
}
