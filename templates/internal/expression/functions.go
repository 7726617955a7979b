package expression

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/expr-lang/expr"
)

// These hold a space, so that no expression can spell them.
const (
	rootName    = "all names"
	memberName  = "look up"
	boundedName = "check size"
)

// builtins are the library's functions that are pure and grow a value by a small factor at most.
var builtins = []string{
	"abs", "ceil", "first", "float", "floor", "hasPrefix", "hasSuffix", "indexOf", "int", "last", "len",
	"lower", "max", "min", "round", "split", "string", "toBase64", "trim", "trimPrefix", "trimSuffix", "upper",
}

// ownFunctions are defined here. The library's replace and join allocate before a size can be checked.
var ownFunctions = []string{"bool", "join", "replace"}

var errTooLong = fmt.Errorf("a result is longer than %d KiB", maxValue>>10)

func functions() []expr.Option {
	return []expr.Option{
		expr.Function(memberName, func(args ...any) (any, error) { return member(args[0], args[1], args[2] == true) }),
		expr.Function(boundedName, func(args ...any) (any, error) { return bounded(args[0]) }),
		expr.Function("bool", toBool),
		expr.Function("join", join),
		expr.Function("replace", replace),
	}
}

func member(from, key any, optional bool) (any, error) {
	name, _ := key.(string)
	var missing error
	switch from := from.(type) {
	case Record:
		if value, ok := from[name]; ok {
			return value, nil
		}
		return nil, fmt.Errorf("unknown name %v (known here: %s)", key, list(from))
	case map[string]string:
		if value, ok := from[name]; ok {
			return value, nil
		}
		missing = fmt.Errorf(`%v is not set (set: %s); set it, or give a default with ?? "text"`, key, list(from))
	case Absent:
		missing = errors.New(string(from))
	case nil:
		missing = fmt.Errorf("there is no value to take %v from", key)
	default:
		items := reflect.ValueOf(from)
		index, ok := key.(int)
		if !ok || items.Kind() != reflect.Slice {
			return nil, fmt.Errorf("a %T has no %v", from, key)
		}
		if index < 0 {
			index += items.Len()
		}
		if index >= 0 && index < items.Len() {
			return items.Index(index).Interface(), nil
		}
		missing = fmt.Errorf("a list of %d has no item %v", items.Len(), key)
	}
	if optional {
		return nil, nil
	}
	return nil, missing
}

func bounded(value any) (any, error) {
	if text, ok := value.(string); ok && len(text) > maxValue {
		return nil, errTooLong
	}
	return value, nil
}

func toBool(args ...any) (any, error) {
	if len(args) == 1 {
		switch strings.ToLower(fmt.Sprint(args[0])) {
		case "true":
			return true, nil
		case "false":
			return false, nil
		}
	}
	return nil, errors.New(`bool takes "true" or "false"`)
}

func replace(args ...any) (any, error) {
	parts, ok := texts(args)
	if !ok || len(parts) != 3 {
		return nil, errors.New("replace takes three strings: text, old, new")
	}
	text, old, with := parts[0], parts[1], parts[2]
	if len(text)+strings.Count(text, old)*(len(with)-len(old)) > maxValue {
		return nil, errTooLong
	}
	return strings.ReplaceAll(text, old, with), nil
}

func join(args ...any) (any, error) {
	usage := errors.New("join takes a list of strings and a separator")
	if len(args) != 2 {
		return nil, usage
	}
	parts, isList := texts(args[0])
	separator, isText := args[1].(string)
	if !isList || !isText {
		return nil, usage
	}
	if len(parts)*len(separator) > maxValue {
		return nil, errTooLong
	}
	return bounded(strings.Join(parts, separator))
}

func texts(value any) ([]string, bool) {
	items, ok := value.([]any)
	if !ok {
		parts, ok := value.([]string)
		return parts, ok
	}
	parts := make([]string, len(items))
	for i, item := range items {
		if parts[i], ok = item.(string); !ok {
			return nil, false
		}
	}
	return parts, true
}
