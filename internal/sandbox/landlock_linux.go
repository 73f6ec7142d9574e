package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The library's high-level package confines every thread of a process. Only one
// thread is to be confined here, so this file uses its system calls.

const (
	readAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileAccess holds the rights that apply to something other than a folder.
	fileAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile |
		ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
	allAccess   = ll.AccessFSResolveUnix<<1 - 1
	writeAccess = allAccess &^ (ll.AccessFSMakeChar | ll.AccessFSMakeBlock)
)

var harmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

func landlockVersion() int {
	version, err := ll.LandlockGetABIVersion()
	if err != nil || version < abiRename {
		return 0
	}
	return version
}

// handled returns what the plan restricts, as far as the kernel knows it.
func (p *Plan) handled() ll.RulesetAttr {
	since := func(version int, rights uint64) uint64 {
		if p.System.Landlock < version {
			return 0
		}
		return rights
	}
	attr := ll.RulesetAttr{
		HandledAccessFS: since(abiRename, ll.AccessFSRefer<<1-1) | since(abiTruncate, ll.AccessFSTruncate) |
			since(abiIoctl, ll.AccessFSIoctlDev) | since(abiUnixSockets, ll.AccessFSResolveUnix),
		Scoped: since(abiScopes, ll.ScopeSignal|ll.ScopeAbstractUnixSocket),
	}
	if !p.Network && !p.System.Namespaces {
		attr.HandledAccessNet = since(abiTCP, ll.AccessNetConnectTCP) | since(abiUDP, ll.AccessNetConnectSendUDP)
	}
	return attr
}

// landlock confines the calling thread.
func (p *Plan) landlock() error {
	attr := p.handled()
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rules := ruleset{fd: fd, handled: attr}

	unreadable, writable := []string{"/dev"}, slices.Concat(p.Writable, harmlessDevices)
	if p.System.Namespaces {
		writable = slices.Concat(writable, privateDevices, []string{"/dev/ptmx"})
	} else {
		unreadable = append(unreadable, p.Hidden...)
	}
	// The right to list a folder extends to all below it, so names stay visible.
	if err := errors.Join(rules.allow("/", ll.AccessFSReadDir), rules.allowReading("/", unreadable)); err != nil {
		return err
	}
	for _, path := range p.Readable {
		if err := rules.allowReading(path, unreadable); err != nil {
			return err
		}
	}
	for _, path := range writable {
		if err := rules.allow(path, writeAccess); err != nil {
			return err
		}
	}
	if attr.HandledAccessNet != 0 {
		if err := rules.allowFreePorts(); err != nil {
			return err
		}
	}
	return ll.LandlockRestrictSelf(fd, 0)
}

type ruleset struct {
	fd      int
	handled ll.RulesetAttr
}

// allow grants access to path and all below it. A link grants nothing: its
// target has rules of its own.
func (r ruleset) allow(path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // what cannot be opened needs no grant
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return nil
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= fileAccess
	}
	rule := &ll.PathBeneathAttr{ParentFd: fd, AllowedAccess: access & r.handled.HandledAccessFS}
	return pathError("allow", path, ll.LandlockAddPathBeneathRule(r.fd, rule, 0))
}

// allowReading grants all of path but the exceptions. Landlock has no rule that
// denies, so each folder above an exception is granted entry by entry.
func (r ruleset) allowReading(path string, except []string) error {
	if slices.Contains(except, path) {
		return nil
	}
	if !slices.ContainsFunc(except, func(inner string) bool { return within(inner, path) }) {
		return r.allow(path, readAccess)
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if err := r.allowReading(filepath.Join(path, entry.Name()), except); err != nil {
			return err
		}
	}
	return nil
}

// allowFreePorts lets a test reach its own listeners when there is no network
// namespace. Landlock knows ports and not addresses, so it allows the ports
// that the kernel hands out, less those in use on this machine now.
func (r ruleset) allowFreePorts() error {
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err != nil {
		return err
	}
	var first, last uint64
	if _, err := fmt.Sscan(string(text), &first, &last); err != nil {
		return fmt.Errorf("read the range of local ports: %w", err)
	}
	tcp, udp := portsInUse("tcp", "0A"), portsInUse("udp", "07")
	for port := first; port <= last; port++ {
		rule := ll.NetPortAttr{Port: port, AllowedAccess: r.handled.HandledAccessNet}
		if tcp[port] {
			rule.AllowedAccess &^= ll.AccessNetConnectTCP
		}
		if udp[port] {
			rule.AllowedAccess &^= ll.AccessNetConnectSendUDP
		}
		if rule.AllowedAccess == 0 {
			continue
		}
		if err := ll.LandlockAddNetPortRule(r.fd, &rule, 0); err != nil {
			return fmt.Errorf("allow port %d: %w", port, err)
		}
	}
	return nil
}

// portsInUse returns the local ports of the sockets that are in the state, as
// /proc/net writes it, in which the protocol takes callers.
func portsInUse(protocol, listening string) map[uint64]bool {
	const addressColumn, stateColumn = 1, 3
	ports := map[uint64]bool{}
	for _, row := range slices.Concat(readTable("/proc/net/"+protocol), readTable("/proc/net/"+protocol+"6")) {
		if len(row) > stateColumn && row[stateColumn] == listening {
			_, hex, _ := strings.Cut(row[addressColumn], ":")
			port, _ := strconv.ParseUint(hex, 16, 16)
			ports[port] = true
		}
	}
	return ports
}
