package proxy

import (
	"net"

	"github.com/clew-project/clew/internal/hadoop/conf"
)

// CheckSettings reads the keys that Start does, and starts nothing.
func CheckSettings(r *conf.Reader) {
	r.IntIn(portKey, 0, 0, 65535)
	newTransport(net.IPv4zero, r)
}
