package session

import (
	"sherd/internal/exec"
	"sherd/internal/pgerr"
)

// Query runs a query string of the simple protocol.
func (s *Session) Query(text string) error {
	delete(s.prepared, "")
	s.startStatement()
	defer s.endStatement()
	defer func() {
		s.source = ""
		s.simple.Shrink()
	}()
	text, err := s.runner.Charset.Decode(text)
	if err != nil {
		return err
	}
	s.source = text
	if err := s.runner.Read(&s.simple, text, nil); err != nil {
		return err
	}
	if s.simple.Empty {
		s.out.Message('I', nil)
		return s.endImplicit()
	}
	if err := s.closePortal(""); err != nil {
		return err
	}
	parts := s.simple.Parts
	if parts == nil {
		return s.runSimple(true)
	}
	for i, part := range parts {
		s.beginImplicit()
		s.restartStatementTimer()
		err := s.runner.Read(&s.simple, text[part.Start:part.End], nil)
		if err == nil {
			err = s.runSimple(i == len(parts)-1)
		}
		if err != nil {
			return pgerr.Shift(err, text[:part.Start], "")
		}
	}
	return nil
}

// runSimple runs s.simple. The last statement's tag follows the commit, which may still fail.
func (s *Session) runSimple(last bool) error {
	s.args = exec.Args{Describe: true}
	result, err := s.counted(&s.simple, &s.args, (*client)(s), last)
	if err == nil && last {
		err = s.endImplicit()
	}
	if err == nil {
		s.complete(result)
	}
	return err
}
