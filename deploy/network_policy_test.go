package deploy

import (
	"cmp"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
)

// destination describes an outgoing connection. The tests only compare it with the policy's
// rules, and never connect to it.
type destination struct {
	address  string
	protocol core.Protocol
	port     int32
}

// allowedBy applies an egress rule as the Kubernetes API defines it, where an empty list of ports
// or peers matches everything. The destination is not a pod, so no selector matches it.
func (d destination) allowedBy(rule networking.NetworkPolicyEgressRule) bool {
	inRange := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(d.address)) }
	matchesPeer := func(peer networking.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && inRange(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, inRange)
	}
	matchesPort := func(port networking.NetworkPolicyPort) bool {
		if *cmp.Or(port.Protocol, new(core.ProtocolTCP)) != d.protocol {
			return false
		}
		return port.Port == nil || port.Port.IntVal <= d.port && d.port <= *cmp.Or(port.EndPort, &port.Port.IntVal)
	}
	return (len(rule.To) == 0 || slices.ContainsFunc(rule.To, matchesPeer)) &&
		(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, matchesPort))
}

func TestTheNetworkPolicyAllowsOnlyTheConnectionsThatWorkersNeed(t *testing.T) {
	const tcp, udp = core.ProtocolTCP, core.ProtocolUDP
	policies := built(t).policies
	require.Len(t, policies, 1)
	policy := policies[0].Spec
	require.Contains(t, policy.PolicyTypes, networking.PolicyTypeEgress)

	allowed := map[string]destination{
		"PostgreSQL":       {"10.1.2.3", tcp, 5432},
		"PgBouncer":        {"10.1.2.3", tcp, 6432},
		"Temporal":         {"10.1.2.3", tcp, 7233},
		"a model provider": {"203.0.113.7", tcp, 443},
	}
	for name, address := range map[string]string{
		"NodeLocal DNSCache":                          "169.254.20.10",
		"NodeLocal DNSCache at the Service's address": "10.96.0.10",
		"GKE's Cloud DNS":                             "169.254.169.254",
	} {
		allowed[name+" by UDP"] = destination{address, udp, 53}
		allowed[name+" by TCP"] = destination{address, tcp, 53}
	}
	for name, to := range allowed {
		assert.True(t, slices.ContainsFunc(policy.Egress, to.allowedBy), "%s is refused", name)
	}
	for name, to := range map[string]destination{
		"the metadata service by HTTP":  {"169.254.169.254", tcp, 80},
		"the metadata service by HTTPS": {"169.254.169.254", tcp, 443},
		"the cluster's API server":      {"10.96.0.1", tcp, 443},
		"a public server by SSH":        {"203.0.113.7", tcp, 22},
	} {
		assert.False(t, slices.ContainsFunc(policy.Egress, to.allowedBy), "%s is allowed", name)
	}
}
