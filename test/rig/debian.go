//go:build linux

package rig

// DebianDist is the least of Debian that boots into systemd, unpacked and not installed. Its kernel needs no module for
// an NVMe disk with ext4.
var DebianDist = &Dist{"debian-vm", func(dir string) error {
	const script = `set -eo pipefail
		apt-get download $(apt-cache depends --recurse --important -o APT::Cache::ShowOnlyFirstOr=true \
			systemd bash dash coreutils findutils grep sed util-linux libc-bin | grep '^[a-z]')
		apt-get download $(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
		mkdir -p root/usr/{bin,sbin,lib,lib64} root/{dev,proc,sys,run,tmp,var}
		ln -s usr/{bin,sbin,lib,lib64} root
		for deb in *.deb; do
			dpkg --fsys-tarfile "$deb" | tar -x -C root --keep-directory-symlink --exclude={modules,doc,man,locale}
		done
		mv root/boot/vmlinuz-* kernel
		rm -r *.deb root/boot`
	return runIn(dir, "bash", "-c", script)
}}

// DebianKernel is the path of that kernel.
func DebianKernel() string { return DebianDist.path("kernel") }

// DebianRoot is the path of all its other files.
func DebianRoot() string { return DebianDist.path("root") }
