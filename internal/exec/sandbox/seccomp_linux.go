package sandbox

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock's network rules cover only plain TCP and UDP, and only when a program connects in
// the usual way. A network namespace does not cover vsock. The filter in this file closes those
// gaps for a command that has no network. It refuses:
//
//   - every socket but Unix, netlink, TCP and UDP ones, such as MPTCP, SCTP and vsock
//   - TCP Fast Open, which connects without calling connect
//   - io_uring, whose operations no filter sees

// These are offsets in the kernel's struct seccomp_data, on a little-endian machine.
const (
	callOffset         = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

const (
	allow = unix.SECCOMP_RET_ALLOW
	// These errors make most programs fall back on plain TCP and on ordinary system calls.
	unsupportedProtocol = unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)
	unsupportedFlag     = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
	unsupportedCall     = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	// firstX32Call is where the numbers of the x32 interface start, which amd64 has besides its own.
	firstX32Call = 0x40000000
	socketTypes  = 0xf // This masks out flags such as SOCK_CLOEXEC.
)

var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64}

// filter is a program in classic BPF, which has one register.
type filter []unix.SockFilter

func load(offset uint32) filter {
	return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func loadArgument(n uint32) filter { return load(argumentsOffset + 8*n) }
func mask(bits uint32) filter {
	return filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}
func answer(action uint32) filter { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func sequence(parts ...filter) (all filter) {
	for _, part := range parts {
		all = append(all, part...)
	}
	return all
}

// when runs the body, which must end in an answer, if the register passes a test.
func when(test uint16, value uint32, body ...filter) filter {
	then := sequence(body...)
	return append(filter{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

func equals(value uint32, body ...filter) filter { return when(unix.BPF_JEQ, value, body...) }

func socketFilter(architecture, otherArchitecture uint32) filter {
	only := func(protocol uint32) filter {
		return sequence(loadArgument(2), equals(0, answer(allow)), equals(protocol, answer(allow)), answer(unsupportedProtocol))
	}
	internet := sequence(loadArgument(1), mask(socketTypes),
		equals(unix.SOCK_STREAM, only(unix.IPPROTO_TCP)), equals(unix.SOCK_DGRAM, only(unix.IPPROTO_UDP)), answer(unsupportedProtocol))
	noFastOpen := func(flagsArgument uint32) filter {
		return sequence(loadArgument(flagsArgument), when(unix.BPF_JSET, unix.MSG_FASTOPEN, answer(unsupportedFlag)), answer(allow))
	}
	native := sequence(load(callOffset),
		when(unix.BPF_JGE, firstX32Call, answer(unsupportedCall)),
		equals(unix.SYS_IO_URING_SETUP, answer(unsupportedCall)),
		equals(unix.SYS_SENDTO, noFastOpen(3)), equals(unix.SYS_SENDMSG, noFastOpen(2)), equals(unix.SYS_SENDMMSG, noFastOpen(3)),
		equals(unix.SYS_SOCKET, loadArgument(0),
			equals(unix.AF_UNIX, answer(allow)), equals(unix.AF_NETLINK, answer(allow)),
			equals(unix.AF_INET, internet), equals(unix.AF_INET6, internet), answer(unsupportedProtocol)),
		answer(allow))
	return sequence(load(architectureOffset), equals(architecture, native), answer(otherArchitecture))
}

// filterSockets applies the filter to the calling thread.
func (p *Plan) filterSockets() error {
	architecture, known := architectures[runtime.GOARCH]
	// The filter cannot judge the calls of a 32-bit program, which have other numbers. Such a
	// program may run only where a namespace keeps it off the network.
	otherArchitecture := unsupportedCall
	switch {
	case p.System.Namespaces:
		otherArchitecture = allow
	case !known:
		return fmt.Errorf("on %s, only user namespaces can keep a command off the network", runtime.GOARCH)
	}
	instructions := socketFilter(architecture, otherArchitecture)
	program := unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
