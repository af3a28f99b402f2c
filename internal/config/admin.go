package config

import "net/url"

// Admin is the listener for health, metrics, the API and the console.
type Admin struct {
	Listen       string `yaml:"listen" format:"hostport" doc:"Address to listen on."`
	URL          string `yaml:"url" doc:"Where browsers reach the console, such as https://levee.example.com, for links. By default the listener's address."`
	TLSCert      string `yaml:"tls_cert" format:"path" doc:"Certificate file, read again every 10 seconds. With tls_key it turns on TLS 1.3."`
	TLSKey       string `yaml:"tls_key" format:"path" doc:"Private key file."`
	Token        Secret `yaml:"token" doc:"A shared bearer token with the role admin. There is always one in the data folder too."`
	AccountsFile string `yaml:"accounts_file" format:"path" doc:"The file of users and named tokens. By default accounts.json in the data folder."`
}

func (d *decoder) checkAdmin(a Admin) {
	d.requireBoth("admin", "tls_cert", a.TLSCert, "tls_key", a.TLSKey)
	if a.URL == "" {
		return
	}
	u, err := url.Parse(a.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery+u.Fragment != "" {
		d.report("admin.url", "must be a scheme and a host, such as https://levee.example.com; the console cannot be served under a path")
	}
}
