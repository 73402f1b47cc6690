package outbound

import (
	"net/netip"
	"slices"
)

// notPublic has the ranges of IANA's special-purpose registries that netip does not know as private, and the IPv6
// ranges that carry an IPv4 address.
var notPublic = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
	"168.63.129.16/32", // Azure's platform services
	"::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "100::/64", "2001::/32", "2002::/16", "fec0::/10",
}

// IsPublic reports whether an address is on the internet.
func IsPublic(address netip.Addr) bool {
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64
		return IsPublic(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	}
	isSpecial := slices.ContainsFunc(notPublic, func(p string) bool {
		return netip.MustParsePrefix(p).Contains(address)
	})
	return address.IsGlobalUnicast() && !address.IsPrivate() && address.Zone() == "" && !isSpecial
}
