// Package jsonscan picks values out of JSON in one pass.
package jsonscan

import "errors"

// ErrTooDeep refuses deep nesting.
var ErrTooDeep = errors.New("JSON is nested deeper than 32 levels")
