//go:build linux

package rig

import "os/exec"

// RESTClientDist is the yarn-api-client package for Python, with what it depends on.
var RESTClientDist = &Dist{"yarn-api-client-1.0.3", pipInstall(
	"yarn-api-client==1.0.3", "requests==2.32.3", "urllib3==2.2.3", "idna==3.10", "certifi==2024.8.30", "charset-normalizer==3.4.0",
)}

// PythonWithRESTClient returns a command that runs a script which may import yarn_api_client.
func (c *Cluster) PythonWithRESTClient(script string, args ...string) *exec.Cmd {
	cmd := c.Command("/usr/bin/python3", append([]string{"-B", "-c", script}, args...)...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+RESTClientDist.path())
	return cmd
}
