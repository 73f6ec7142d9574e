package secret

import (
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
)

// minBytes is the length of the shortest secret that is removed. Removing shorter ones,
// such as "1" or "debug", would garble ordinary output.
const minBytes = 8

const placeholder = "[redacted]"

// A Redactor removes secrets from text, whether they appear as they are, inside a JSON
// string or inside a URL. It is safe for concurrent use.
type Redactor struct {
	// forms holds every spelling of every secret. The longest come first, because one
	// secret may start with another.
	forms    []string
	replacer *strings.Replacer
}

// NewRedactor returns a redactor for the given secrets.
func NewRedactor(secrets []string) *Redactor {
	var forms []string
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if len(secret) < minBytes {
			continue
		}
		quoted, _ := json.Marshal(secret) // A string always has an encoding.
		inJSON := string(quoted[1 : len(quoted)-1])
		forms = append(forms, secret, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(secret), url.PathEscape(secret))
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, placeholder)
	}
	return &Redactor{forms: forms, replacer: strings.NewReplacer(pairs...)}
}

// Replace returns a text without its secrets.
func (r *Redactor) Replace(text string) string { return r.replacer.Replace(text) }

// Writer returns a writer that passes text on to w without its secrets, even if a secret
// is split between writes. Close it to write the text that it has held back.
func (r *Redactor) Writer(w io.Writer) io.WriteCloser { return &redactingWriter{redactor: r, to: w} }

type redactingWriter struct {
	redactor *Redactor
	to       io.Writer
	// held is the end of the text so far, if it may be the start of a secret.
	held string
}

func (w *redactingWriter) Write(data []byte) (int, error) {
	rest, forms := w.held+string(data), w.redactor.forms
	mayContinue := func(form string) bool { return len(rest) < len(form) && strings.HasPrefix(form, rest) }
	startsRest := func(form string) bool { return strings.HasPrefix(rest, form) }

	var safe []byte
	for rest != "" && !slices.ContainsFunc(forms, mayContinue) {
		if i := slices.IndexFunc(forms, startsRest); i >= 0 {
			safe, rest = append(safe, placeholder...), rest[len(forms[i]):]
		} else {
			safe, rest = append(safe, rest[0]), rest[1:]
		}
	}
	w.held = rest
	return len(data), w.pass(safe)
}

func (w *redactingWriter) Close() error { return w.pass([]byte(w.redactor.Replace(w.held))) }

func (w *redactingWriter) pass(text []byte) (err error) {
	if len(text) > 0 {
		_, err = w.to.Write(text)
	}
	return err
}
