package proxy

import "testing"

// checkTarget only parses: nothing is dialled here.
func TestLinkLocalTargetsAreRefused(t *testing.T) {
	for address, allowed := range map[string]bool{"127.0.0.1:4040": true, "192.0.2.1:80": true, "169.254.7.7:80": false, "[::ffff:169.254.7.7]:80": false, "[fe80::7]:80": false} {
		if err := checkTarget(address); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}
