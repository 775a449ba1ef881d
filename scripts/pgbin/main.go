// Command pgbin prints the folder of the PostgreSQL programs that Sherd and its
// tests would use, or fails if there is none.
package main

import (
	"fmt"
	"os"

	"sherd/internal/postgres"
)

func main() {
	programs, err := postgres.Find("", 0)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(programs.Dir)
}
