// Package rig runs real daemons for the interop tests and the benchmark: Hadoop's and clew's, in any mix.
//
// A test package calls [Main] from TestMain, and a command calls [Enter] first. Both fetch what is needed, build clew,
// and run the program again in network, process and mount namespaces of its own. So no port is reachable from outside
// or clashes with another run, and the kernel ends every daemon and container when the program ends, however it ends.
// When started by root, daemons and clients run as the user nobody.
package rig
