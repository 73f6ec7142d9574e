package acp

import (
	"context"

	protocol "github.com/coder/acp-go-sdk"
)

// The methods in this file complete [protocol.Agent]. Initialize does not offer them.

func (*agent) Authenticate(context.Context, protocol.AuthenticateRequest) (protocol.AuthenticateResponse, error) {
	return protocol.AuthenticateResponse{}, protocol.NewMethodNotFound(protocol.AgentMethodAuthenticate)
}

func (*agent) Logout(context.Context, protocol.LogoutRequest) (protocol.LogoutResponse, error) {
	return protocol.LogoutResponse{}, protocol.NewMethodNotFound(protocol.AgentMethodLogout)
}

func (*agent) DeleteSession(context.Context, protocol.DeleteSessionRequest) (protocol.DeleteSessionResponse, error) {
	return protocol.DeleteSessionResponse{}, protocol.NewMethodNotFound(protocol.AgentMethodSessionDelete)
}

func (*agent) ResumeSession(context.Context, protocol.ResumeSessionRequest) (protocol.ResumeSessionResponse, error) {
	return protocol.ResumeSessionResponse{}, protocol.NewMethodNotFound(protocol.AgentMethodSessionResume)
}

func (*agent) SetSessionConfigOption(context.Context, protocol.SetSessionConfigOptionRequest) (protocol.SetSessionConfigOptionResponse, error) {
	return protocol.SetSessionConfigOptionResponse{}, protocol.NewMethodNotFound(protocol.AgentMethodSessionSetConfigOption)
}
