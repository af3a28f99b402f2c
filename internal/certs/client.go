package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Client gives a client's settings. With a CA file it trusts only those authorities, and with a pair it shows that.
func Client(ca, cert, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cert != "" || key != "" {
		pair, err := Load(cert, key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{*pair.current.Load()}
	}
	if ca == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(ca)
	if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(authorities) {
		err = fmt.Errorf("%s holds no certificate in PEM form", ca)
	}
	return config, err
}
