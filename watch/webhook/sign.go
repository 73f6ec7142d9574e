package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/belay/belay/watch"
)

const secretPrefix = "whsec_"

// sign adds the headers of the Standard Webhooks scheme, if the destination has a secret.
func (d Destination) sign(header http.Header, env watch.Env, id string, body []byte) error {
	if d.SecretFile == "" && d.SecretEnv == "" {
		return nil
	}
	signer, err := readSigner(env, d.SecretFile, d.SecretEnv)
	if err != nil {
		return err
	}
	now := time.Now() // The receiver compares it with its own clock.
	signature, err := signer.Sign(id, now, body)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}

func validateSecret(file, variable string) error {
	if file != "" && variable != "" || strings.HasPrefix(file+variable, secretPrefix) {
		return errors.New("give one of secret_file and secret_env, which name where the secret is kept")
	}
	return nil
}

// readSigner reads a secret of the Standard Webhooks scheme.
func readSigner(env watch.Env, file, variable string) (*standardwebhooks.Webhook, error) {
	secret, err := env.Secret(file, variable)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil || strings.TrimPrefix(secret, secretPrefix) == "" {
		return nil, fmt.Errorf(`%s must hold %q followed by base64, as "openssl rand -base64 32" prints it`, cmp.Or(file, variable), secretPrefix)
	}
	return signer, nil
}
