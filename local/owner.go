package local

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/rpc/encryption"

	"github.com/belay/belay/internal/localhost"
)

// ownerOnly restricts the Temporal server to the user who can read the home's
// credential. It serves as the server's TLS provider, claim mapper and authorizer.
//
// The frontend accepts either the home's certificate or its token. The server's
// internal services have no authorization of their own, so they require the certificate
// in the TLS handshake.
type ownerOnly struct{ cred *localhost.Credential }

func (o ownerOnly) GetClaims(info *authorization.AuthInfo) (*authorization.Claims, error) {
	certified := authorization.PeerCert(info.TLSConnection) != nil
	if certified || subtle.ConstantTimeCompare([]byte(info.AuthToken), []byte("Bearer "+o.cred.Token)) == 1 {
		return &authorization.Claims{Subject: "owner", System: authorization.RoleAdmin}, nil
	}
	return &authorization.Claims{}, nil
}

func (ownerOnly) Authorize(_ context.Context, claims *authorization.Claims, _ *authorization.CallTarget) (authorization.Result, error) {
	if claims == nil || claims.System != authorization.RoleAdmin {
		return authorization.Result{Decision: authorization.DecisionDeny, Reason: `run: eval "$(belay env)"`}, nil
	}
	return authorization.Result{Decision: authorization.DecisionAllow}, nil
}

func (o ownerOnly) GetInternodeServerConfig() (*tls.Config, error) {
	return o.cred.ServerTLS(tls.RequireAndVerifyClientCert), nil
}

func (o ownerOnly) GetFrontendServerConfig() (*tls.Config, error) {
	return o.cred.ServerTLS(tls.VerifyClientCertIfGiven), nil
}

func (o ownerOnly) GetInternodeClientConfig() (*tls.Config, error) { return o.cred.ClientTLS(), nil }

func (o ownerOnly) GetFrontendClientConfig() (*tls.Config, error) { return o.cred.ClientTLS(), nil }

func (ownerOnly) GetRemoteClusterClientConfig(string) (*tls.Config, error) {
	return nil, errors.New("the local host joins no other cluster")
}

func (ownerOnly) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
