package oauthclient

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy"
)

const (
	// requestTimeout bounds each request for metadata or a token. It is well within a lease.
	requestTimeout = 15 * time.Second
	maxRedirects   = 3
)

// network says which addresses a URL may lead to. Each allows those of the ones before it.
type network string

const (
	publicNetwork  network = "public"
	privateNetwork network = "private"
	thisMachine    network = "loopback"
	anyNetwork     network = "any" // for a URL that the policy vouches for
)

// networkOf returns the narrowest network that has an address.
func networkOf(address netip.Addr) network {
	address = address.Unmap()
	switch {
	case outbound.IsPublic(address):
		return publicNetwork
	case address.IsLoopback():
		return thisMachine
	case address.IsPrivate() || netip.MustParsePrefix("100.64.0.0/10").Contains(address):
		return privateNetwork
	}
	return anyNetwork
}

// check fails if an address is outside the network.
func (n network) check(address netip.Addr) error {
	other := networkOf(address)
	if other == publicNetwork || other == n || n == anyNetwork || n == thisMachine && other == privateNetwork {
		return nil
	}
	return fmt.Errorf("the server's metadata leads to %s, which is not in the server's own network; "+
		"if that is its issuer, name it as `issuer` under `auth`", address)
}

// transports has one for each network. The check is made as it connects, so a name cannot change its address after it.
var transports = sync.OnceValue(func() map[network]*http.Transport {
	all := map[network]*http.Transport{}
	for _, n := range []network{publicNetwork, privateNetwork, thisMachine, anyNetwork} {
		dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return n.check(to.Addr())
		}}
		all[n] = http.DefaultTransport.(*http.Transport).Clone()
		all[n].DialContext = dialer.DialContext
	}
	return all
})

func usesProxy(r *http.Request) bool {
	proxy, _ := http.ProxyFromEnvironment(r) // a broken setting fails the request itself
	return proxy != nil
}

// RoundTrip sends a request within the network. What is not a plain read must be encrypted, or stay on this machine.
func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := policy.CheckSecureURL(r.URL.String()); err != nil && r.Method != http.MethodGet {
		return nil, err
	}
	if !usesProxy(r) {
		transport, isKnown := transports()[n]
		if !isKnown {
			return nil, errors.New("its network is not known")
		}
		return transport.RoundTrip(r)
	}
	// The proxy makes the connection, and may know names that this machine does not.
	addresses, _ := net.DefaultResolver.LookupNetIP(r.Context(), "ip", r.URL.Hostname())
	for _, address := range addresses {
		if err := n.check(address); err != nil {
			return nil, err
		}
	}
	return transports()[anyNetwork].RoundTrip(r)
}

// client follows redirects only for metadata, whose requests hold no secret, and never from https to http.
func (n network) client() *http.Client {
	checkRedirect := func(r *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet || len(via) > maxRedirects || r.URL.Scheme != via[0].URL.Scheme {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &http.Client{Transport: n, Timeout: requestTimeout, CheckRedirect: checkRedirect}
}
