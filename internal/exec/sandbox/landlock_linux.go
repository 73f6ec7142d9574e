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

	"github.com/belay/belay/internal/config/roots"
)

// This file uses go-landlock's raw system calls. The library's high-level API confines
// every thread of the process, and the sandbox must confine only one.

const (
	readAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileAccess is the set of rights that Landlock accepts for a path that is not a
	// folder.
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

// handled returns the kinds of access that Landlock should deny unless a rule allows
// them. It includes only the kinds that this kernel's version of Landlock supports.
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
	// Landlock's right to list a folder also covers all of its subfolders. Listing "/"
	// must be allowed, so Landlock cannot hide the names of files, only their contents.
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

// allow grants access to path and everything under it. It does nothing for a symbolic
// link, because access through a link depends on the rules for its target.
func (r ruleset) allow(path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // A path that cannot be opened needs no rule.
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

// allowReading grants read access to everything under path, apart from the paths in
// except. Landlock has no deny rules, so a folder that contains an exception is not
// granted as a whole. Its other entries are granted one by one.
func (r ruleset) allowReading(path string, except []string) error {
	if slices.Contains(except, path) {
		return nil
	}
	if !slices.ContainsFunc(except, func(inner string) bool { return roots.Within(inner, path) }) {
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

// allowFreePorts lets a command connect to servers that it starts itself, as tests
// often do, when there is no network namespace. Landlock filters by port and not by
// address, so this allows the ports that the kernel assigns automatically, except those
// on which something on this machine is already listening.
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

// portsInUse returns the local ports on which sockets of a protocol are listening.
// listening is the code that /proc/net uses for that protocol's listening state.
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
