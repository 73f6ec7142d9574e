// Package quotafile reads the key "quotas" of a settings file, for the local host and for workers.
package quotafile

import (
	"cmp"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
)

// Read decodes and checks a list of quotas.
func Read(node yamlfile.Node) (quotas budgets.Quotas, _ error) {
	if err := cmp.Or(node.Decode(&quotas), yamlfile.RefuseBlanks(node.Items()...)); err != nil {
		return nil, err
	}
	if place, err := fielderr.Split(quotas.Validate()); err != nil {
		return nil, node.At(place...).Errorf("%w", err)
	}
	return quotas, nil
}
