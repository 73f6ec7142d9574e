// Package secret recognises the settings that hold secrets, and removes secrets from text.
package secret

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// secretName matches AUTH and Authorization, but not AUTHOR.
var secretName = regexp.MustCompile(`(?i)key|token|secret|pass|credential|auth($|[^o]|ori[sz])|cookie|bearer|dsn|(^|[_-])pat$|[_-]pwd$`)

// Named reports whether the name of a variable, header or flag suggests that it holds a
// secret.
func Named(name string) bool { return secretName.MatchString(name) }

// In returns the secrets in the value of a variable, header or flag: the password of a
// URL or a secret in its query, and the whole value if the name suggests a secret and the value is not a path.
func In(name, value string) (secrets []string) {
	if address, err := url.Parse(value); err == nil {
		if password, _ := address.User.Password(); password != "" {
			secrets = append(secrets, password)
		}
		for parameter, values := range address.Query() {
			if Named(parameter) && values[0] != "" && !IsLocalPath(values[0]) {
				secrets = append(secrets, values[0])
			}
		}
	}
	if value == "" || !Named(name) || IsLocalPath(value) {
		return secrets
	}
	secrets = append(secrets, value)
	if _, afterScheme, _ := strings.Cut(value, " "); afterScheme != "" { // as in "Bearer TOKEN"
		secrets = append(secrets, afterScheme)
	}
	return secrets
}

// IsLocalPath reports whether a value names an existing file or folder.
func IsLocalPath(value string) bool {
	_, err := os.Stat(value)
	return filepath.IsAbs(value) && err == nil
}
