// Package copyfmt reads and writes COPY's text, CSV and binary formats, as
// PostgreSQL 15 to 18 do. It does no I/O.
//
// # COPY FROM
//
// A coordinator reads only the key of each row, and forwards the row's bytes to
// the node that owns it:
//
//	split, err := copyfmt.NewSplitter(opts)
//	fields, err := copyfmt.NewParser(opts)
//	for each CopyData message {
//		split.Feed(data) // or, on CopyDone, split.Close()
//		for split.Next() {
//			row := split.Row()
//			if row.Header {
//				continue
//			}
//			n := owner(fields.Field(row, keyColumn))
//			out[n] = append(out[n], row.Raw...)
//		}
//		if err := split.Err(); err != nil { ... }
//	}
//
// Each node runs COPY with the client's options, less HEADER. Its input is any
// subset of the rows, in their order, with nothing between or after them: the
// last row may lack a newline, and must stay so. In the binary format
// BinaryHeader goes first, and no trailer is needed. The node then reads each
// row as one PostgreSQL would have read it in the whole stream.
//
// The Splitter finds the faults in the stream's framing. Nodes find the faults
// within a row: too few or too many fields, a bad value, a broken constraint.
// So a row whose key is Missing or unreadable should go to any node, which
// rejects it in PostgreSQL's words.
//
// PostgreSQL reports the first fault in the stream. To do the same after any
// error, let every node finish the rows it was given, map the line in each
// node's error to the client's (see Row.NodeLines), and report the lowest.
//
// Parser.Prepend and Parser.Replace put in the values that the coordinator
// supplies, such as those of serial columns.
//
// # COPY TO
//
// Encoder writes rows of decoded values.
//
// # Encodings
//
// Nothing here converts text. All strings, in Options too, are in the file's
// encoding. UTF8 is validated here, and other encodings by the nodes. So if a
// row in another encoding has a bad character and then a framing fault, the
// error is about the framing, where PostgreSQL's is about the character.
package copyfmt
