package approvals

import (
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/foldname"
)

var (
	secretFolders = []string{".ssh", ".aws", ".azure", ".gnupg", ".kube", ".password-store"}
	secretEndings = []string{"/.docker/config.json", "/.config/gh/hosts.yml", "/.cargo/credentials", "/.gem/credentials"}
	secretNames   = []string{
		"*.env", ".env.*", ".env-*", ".env_*", ".envrc", ".dev.vars",
		"id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*",
		"*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
		".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials", ".vault-token",
		"*credentials.json", "credentials.toml", "credentials.y*ml", "secrets.json", "secrets.toml", "secrets.y*ml",
		"token.json", "client_secret*.json", "service[-_]account*.json", "kubeconfig",
		"*.tfstate", "*.tfstate.backup", "*.tfvars",
	}
	publicExtensions = []string{".example", ".sample", ".template", ".dist", ".pub"}
)

// IsSecretPath reports whether a path is likely to hold credentials, as .env
// files, private keys and the credential files of common tools do. It looks only
// at the name, and ignores letter case. Samples such as .env.example are not
// secret.
func IsSecretPath(name string) bool {
	name = path.Clean("/" + foldname.Fold(strings.ReplaceAll(name, `\`, "/")))
	if slices.Contains(publicExtensions, path.Ext(name)) {
		return false
	}
	return slices.ContainsFunc(secretFolders, func(folder string) bool { return strings.Contains(name+"/", "/"+folder+"/") }) ||
		slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(name, ending) }) ||
		slices.ContainsFunc(secretNames, func(pattern string) bool {
			matched, _ := path.Match(pattern, path.Base(name))
			return matched
		})
}
