package egress

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// Hosts is a list of the hosts that may be reached.
type Hosts []host

// host is a name, a glob of names or an address. Port 0 stands for any, or at a private address for 80 and 443.
type host struct {
	name string
	port uint16
	// narrow, if it is set, must agree too.
	narrow func(name, port string) bool
}

// ParseHosts reads entries such as pypi.org, *.github.com, localhost:5432 and https://models.example/v1.
// If narrow is not nil, they allow only what it allows too.
func ParseHosts(entries []string, narrow func(name, port string) bool) (Hosts, error) {
	var all Hosts
	for _, entry := range entries {
		h, err := parseHost(entry)
		if err != nil {
			return nil, err
		}
		h.narrow = narrow
		all = append(all, h)
	}
	return all, nil
}

func parseHost(entry string) (host, error) {
	text := strings.TrimSpace(entry)
	if address, err := netip.ParseAddr(text); err == nil {
		return host{name: address.Unmap().String()}, nil
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	bad := fmt.Errorf("%.100q is no host; write a name such as pypi.org, *.github.com or localhost:5432", entry)
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return host{}, bad
	}
	h := host{name: normalName(u.Hostname())}
	switch {
	case u.Port() != "":
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return host{}, bad
		}
		h.port = uint16(port)
	case u.Scheme == "http":
		h.port = 80
	case u.Scheme == "https":
		h.port = 443
	}
	return h, nil
}

func normalName(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String()
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

func (h host) String() string {
	if h.port == 0 || h.port == 80 || h.port == 443 {
		return h.name
	}
	return net.JoinHostPort(h.name, strconv.Itoa(int(h.port)))
}

// agrees reports whether an entry's port and its narrowing allow a name and a port.
func (h host) agrees(name string, port uint16) bool {
	return (h.port == 0 || h.port == port) && (h.narrow == nil || h.narrow(name, strconv.Itoa(int(port))))
}

// lists reports whether an entry matches a name and a port.
func (all Hosts) lists(target host) bool {
	return slices.ContainsFunc(all, func(h host) bool {
		return glob.Match(h.name, target.name) && h.agrees(target.name, target.port)
	})
}

// listsAddress reports whether an entry spells out an address and its port. No glob does.
func (all Hosts) listsAddress(at netip.AddrPort) bool {
	return slices.ContainsFunc(all, func(h host) bool {
		hasPort := h.port != 0 || at.Port() == 80 || at.Port() == 443
		return hasPort && slices.Contains(addressesOf(h.name), at.Addr()) && h.agrees(h.name, at.Port())
	})
}

// Allows reports whether the list has a host, which is written as an entry is.
func (all Hosts) Allows(entry string) (bool, error) {
	target, err := parseHost(entry)
	if target.port == 0 {
		target.port = 443
	}
	for _, address := range addressesOf(target.name) {
		if all.listsAddress(netip.AddrPortFrom(address, target.port)) {
			return true, err
		}
	}
	isPrivate := slices.ContainsFunc(addressesOf(target.name), func(a netip.Addr) bool { return !outbound.IsPublic(a) })
	return all.lists(target) && !isPrivate, err
}

// Loopback returns the listed loopback addresses that have a port of their own.
func (all Hosts) Loopback() (found []netip.AddrPort) {
	for _, h := range all {
		for _, address := range addressesOf(h.name) {
			at := netip.AddrPortFrom(address, h.port)
			if h.port != 0 && address.IsLoopback() && all.listsAddress(at) && !slices.Contains(found, at) {
				found = append(found, at)
			}
		}
	}
	return found
}

// addressesOf returns the addresses of a name that needs no resolver.
func addressesOf(name string) []netip.Addr {
	if name == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address}
	}
	return nil
}

// isOwn reports whether an address is this machine's, whose servers are private even if the address is not.
func isOwn(address netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // a machine that cannot list them is judged by the ranges alone
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == address
	})
}
