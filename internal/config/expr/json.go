package expr

import (
	"encoding/json"
	"errors"
	"fmt"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/belay/belay/internal/text/plainjson"
)

const maxResultBytes = 16 << 20

func fromJSON(value any) (any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var decoded any
	err = plainjson.Decode(data, &decoded)
	return typeNumbers(decoded), err
}

// typeNumbers replaces each json.Number in value with an int64 if it is a whole
// number that fits, and otherwise with a float64.
func typeNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return whole
		}
		float, _ := value.Float64() // A number that is out of range becomes an infinity.
		return float
	case []any:
		for i, item := range value {
			value[i] = typeNumbers(item)
		}
	case map[string]any:
		for key, field := range value {
			value[key] = typeNumbers(field)
		}
	}
	return value
}

func toJSON(value ref.Val) (json.RawMessage, error) {
	remaining := maxResultBytes
	plain, err := toGo(value, &remaining)
	if err != nil {
		return nil, err
	}
	return plainjson.Marshal(plain)
}

// toGo converts a CEL value to a Go value that encoding/json can encode. It
// subtracts the approximate encoded size from *remaining as it goes, and fails
// when that runs out. The cost limit alone is not enough, because a value that was
// cheap to build can contain the same large part many times.
func toGo(value ref.Val, remaining *int) (any, error) {
	text, _ := value.(types.String)
	*remaining -= 4 + len(text)
	if *remaining < 0 {
		return nil, errors.New("its value is over the limit of 16 MB")
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String:
		return value.Value(), nil
	case types.Timestamp, types.Duration:
		return value.ConvertToType(types.StringType).Value(), nil
	case traits.Lister:
		items := []any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			item, err := toGo(it.Next(), remaining)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	case traits.Mapper:
		fields := map[string]any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			key, ok := it.Next().(types.String)
			if !ok {
				return nil, errors.New("its value is a map whose keys are not all strings")
			}
			*remaining -= len(key)
			var err error
			if fields[string(key)], err = toGo(value.Get(key), remaining); err != nil {
				return nil, err
			}
		}
		return fields, nil
	}
	return nil, fmt.Errorf("JSON has no form for its value, of type %s", value.Type().TypeName())
}
