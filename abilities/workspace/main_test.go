package workspace

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/creack/pty"

	"github.com/belay/belay/harness"
)

// TestMain lets the test binary play the other programs that tests need.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "play" {
		if err := play(os.Args[2], os.Args[3:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	temp, err := os.MkdirTemp("", "ws")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(temp)
	if err := os.Setenv("TMPDIR", temp); err != nil {
		panic(err)
	}
	m.Run()
}

func play(role string, args []string) error {
	switch role {
	case "worker": // workspace, state folder, key, arguments of shell
		binding, err := everything.Bind(context.Background(), &harness.Env{Workspace: args[0], StateDir: args[1]})
		if err != nil {
			return err
		}
		ctx := harness.WithCall(context.Background(), harness.Call{Key: args[2]})
		_, err = binding.Tools[slices.IndexFunc(binding.Tools, func(tool harness.Tool) bool { return tool.Name == "shell" })].Run(ctx, json.RawMessage(args[3]))
		return err
	case "listen": // address; it accepts connections for ever
		listener, err := net.Listen("tcp", args[0])
		if err != nil {
			return err
		}
		fmt.Println("listening")
		for {
			if conn, err := listener.Accept(); err == nil {
				_ = conn.Close()
			}
		}
	case "terminal":
		_, _, err := pty.Open()
		return err
	case "server": // network, address; it calls itself
		listener, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer listener.Close()
		return play("client", []string{args[0], listener.Addr().String()})
	case "client": // network, address
		conn, err := net.Dial(args[0], args[1])
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return fmt.Errorf("unknown role %q", role)
}
