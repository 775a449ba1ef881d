package server_test

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
)

// script is a sequence of a client's messages.
type script []pgproto3.FrontendMessage

var (
	syncUp = script{&pgproto3.Sync{}}
	flush  = script{&pgproto3.Flush{}}
)

func seq(parts ...script) script { return slices.Concat(parts...) }

// query sends each text in a Query of its own.
func query(texts ...string) (s script) {
	for _, text := range texts {
		s = append(s, &pgproto3.Query{String: text})
	}
	return s
}

func parse(name, text string, types ...uint32) script {
	return script{&pgproto3.Parse{Name: name, Query: text, ParameterOIDs: types}}
}

func bind(portal, statement string, params ...string) script {
	return bindAs(portal, statement, nil, nil, params...)
}

// null is the parameter that stands for NULL.
const null = "<null>"

var inBinary = []int16{1}

func bindAs(portal, statement string, paramFormats, resultFormats []int16, params ...string) script {
	b := &pgproto3.Bind{DestinationPortal: portal, PreparedStatement: statement, ParameterFormatCodes: paramFormats, ResultFormatCodes: resultFormats}
	for _, p := range params {
		if p == null {
			b.Parameters = append(b.Parameters, nil)
		} else {
			b.Parameters = append(b.Parameters, append([]byte{}, p...))
		}
	}
	return script{b}
}

// execute sends an Execute for each limit.
func execute(portal string, limits ...uint32) (s script) {
	for _, limit := range limits {
		s = append(s, &pgproto3.Execute{Portal: portal, MaxRows: limit})
	}
	return s
}

func describeStatement(name string) script {
	return script{&pgproto3.Describe{ObjectType: 'S', Name: name}}
}
func describePortal(name string) script {
	return script{&pgproto3.Describe{ObjectType: 'P', Name: name}}
}
func closeStatement(name string) script { return script{&pgproto3.Close{ObjectType: 'S', Name: name}} }
func closePortal(name string) script    { return script{&pgproto3.Close{ObjectType: 'P', Name: name}} }

// run is what a driver sends for one statement, without the Sync.
func run(text string, params ...string) script { return seq(parse("", text), call("", params...)) }

// call runs a prepared statement.
func call(statement string, params ...string) script {
	return seq(bind("", statement, params...), describePortal(""), execute("", 0))
}

// open makes a portal of a statement's text.
func open(portal, text string, params ...string) script {
	return seq(parse("", text), bind(portal, "", params...))
}

// raw is a message with any body.
type raw struct {
	pgproto3.Sync
	kind byte
	body string
}

func (r *raw) Encode(dst []byte) ([]byte, error) {
	return append(binary.BigEndian.AppendUint32(append(dst, r.kind), uint32(len(r.body)+4)), r.body...), nil
}

func message(kind byte, body string) script { return script{&raw{kind: kind, body: body}} }

// int4 returns integers in binary format.
func int4(values ...uint32) string {
	var b []byte
	for _, v := range values {
		b = binary.BigEndian.AppendUint32(b, v)
	}
	return string(b)
}
