package prefetch

import "unsafe"

// Whole starts to load a value.
func Whole[T any](value *T) { Span(unsafe.Pointer(value), unsafe.Sizeof(*value)) }

// Text starts to load the beginning of a string.
func Text(text string) {
	if text != "" {
		Lines(unsafe.Pointer(unsafe.StringData(text)))
	}
}
