package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// exclusive is the annotation by which cobra knows the flags that cannot be given together.
const exclusive = "cobra_annotation_mutually_exclusive"

// variable is the annotation that names a flag's own variable, where SHERD_NAME means something else to another command.
const variable = "sherd_variable"

// readEnvironment gives each flag that the command line has left open the value of SHERD_NAME. One that can be repeated has a value on each line.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	var given []string
	flags.Visit(func(f *pflag.Flag) { given = append(given, f.Name) })
	flags.VisitAll(func(f *pflag.Flag) {
		name := "SHERD_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if own := f.Annotations[variable]; own != nil {
			name = own[0]
		}
		values, rivals := []string{os.Getenv(name)}, strings.Fields(strings.Join(f.Annotations[exclusive], " "))
		if f.Changed || f.Name == "version" || values[0] == "" || slices.ContainsFunc(rivals, func(rival string) bool { return slices.Contains(given, rival) }) {
			return
		}
		if _, repeated := f.Value.(pflag.SliceValue); repeated {
			values = strings.FieldsFunc(values[0], func(r rune) bool { return r == '\n' || r == '\r' })
		}
		for _, value := range values {
			if failure := flags.Set(f.Name, value); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
			}
		}
	})
	return err
}
