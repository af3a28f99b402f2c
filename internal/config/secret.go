package config

// Secret is a value that the config only points to, as {env: NAME} or {file: PATH}.
type Secret struct {
	value string
}

// Reveal gives the secret itself. It is empty when none was configured.
func (s Secret) Reveal() string { return s.value }
