package session

import (
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

var signatureStatement = node.Prepared(`
	SELECT pg_catalog.format('%s.%I', pronamespace::pg_catalog.regnamespace, proname), proargtypes, prokind OPERATOR(pg_catalog.=) 'f' AND NOT proretset
	FROM pg_catalog.pg_proc WHERE oid OPERATOR(pg_catalog.=) $1`)

// Call answers a FunctionCall, which drivers use for large objects, as a SELECT of the function.
func (s *Session) Call(body []byte) error {
	f := wire.NewFields(body)
	oid := strconv.FormatUint(uint64(uint32(f.Int32())), 10)
	args := exec.Args{ParamFormats: f.Formats(nil), Params: f.Values(nil), ResultFormats: wire.Formats{int16(f.Uint16())}}
	if err := f.Finish(); err != nil {
		return err
	}
	if s.state == failed {
		return inFailedBlock()
	}
	s.startStatement()
	defer s.endStatement()
	var stmt exec.Statement
	err := s.readCall(&stmt, oid, &args)
	var value []byte
	if err == nil {
		_, err = s.run(&stmt, &args, exec.Rows(func(row []byte) error {
			value = wire.AppendValue(nil, wire.Row(nil, row)[0])
			return nil
		}), true)
	}
	if err == nil {
		err = s.endImplicit()
	}
	if err == nil {
		s.out.Message('V', value)
	}
	return err
}

func (s *Session) readCall(stmt *exec.Statement, oid string, args *exec.Args) error {
	var found node.Result
	err := s.consultHome(func(c *node.Conn) (err error) {
		found, err = c.Run(signatureStatement.With(oid))
		return err
	})
	switch {
	case err != nil:
		return err
	case len(found.Rows) == 0:
		return pgerr.New(pgerrcode.UndefinedFunction, "function with OID %s does not exist", oid)
	case string(found.Rows[0][2]) != "t":
		return pgerr.Unsupported("cannot call function %s via fastpath interface", found.Value())
	}
	var types []uint32
	var params []string
	for text := range strings.FieldsSeq(string(found.Rows[0][1])) {
		oid, _ := strconv.ParseUint(text, 10, 32)
		types, params = append(types, uint32(oid)), append(params, "$"+strconv.Itoa(len(params)+1))
	}
	if formats := len(args.ParamFormats); len(args.Params) != len(types) || formats > 1 && formats != len(types) {
		return pgerr.New(pgerrcode.ProtocolViolation, "function call message contains %d arguments and %d formats but function requires %d",
			len(args.Params), formats, len(types))
	}
	return s.runner.Read(stmt, "SELECT "+found.Value()+"("+strings.Join(params, ", ")+")", types)
}
