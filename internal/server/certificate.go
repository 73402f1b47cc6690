package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
)

// Certificate is a TLS certificate that can be loaded again while it is in use. With no files, there is no TLS.
type Certificate struct {
	CertFile, KeyFile string
	current           atomic.Pointer[tls.Certificate]
}

// Load reads the files, if there are any. After a failure, the earlier certificate stays.
func (c *Certificate) Load() error {
	if c.CertFile == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	if err != nil {
		return fmt.Errorf("the TLS certificate cannot be loaded: %w", err)
	}
	c.current.Store(&certificate)
	return nil
}

// Secure makes a listener speak TLS with the latest certificate.
func (c *Certificate) Secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	})
}
