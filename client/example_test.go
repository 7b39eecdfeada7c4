package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/clew-project/clew/client"
)

// This runs a command in three containers, with the master in the submitting process. To have the cluster run the
// master, give the Submission a Master and a MasterSize, and call Register there in place of RegisterUnmanaged.
func Example() {
	ctx := context.Background()
	c, err := client.New(client.Config{}) // the cluster of HADOOP_CONF_DIR, which `clew up` prints
	check(err)
	defer c.Close()

	id, err := c.Submit(ctx, client.Submission{Name: "greetings", Unmanaged: true})
	check(err)
	master, err := c.RegisterUnmanaged(ctx, id, client.Registration{})
	check(err)
	defer master.Close()

	const tasks = 3
	_, err = master.Ask(client.Ask{Size: client.Resource{MemoryMB: 128, VCores: 1}, Count: tasks})
	check(err)
	var started []client.Container
	for ended := 0; ended < tasks; {
		update, err := master.Next(ctx)
		check(err)
		for _, container := range update.Granted {
			started = append(started, container)
			check(master.Start(ctx, container, client.Launch{Command: []string{"echo", "hello from task", fmt.Sprint(len(started))}}))
		}
		ended += len(update.Completed)
	}
	for _, container := range started {
		check(c.CopyLog(ctx, client.Log{Container: container.ID, NodeWeb: container.NodeWeb, Name: "stdout"}, false, os.Stdout))
	}
	check(master.Finish(ctx, client.Succeeded, ""))

	app, err := c.Wait(ctx, id)
	check(err)
	fmt.Println(app.Name, app.FinalStatus)
	// Output:
	// hello from task 1
	// hello from task 2
	// hello from task 3
	// greetings SUCCEEDED
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
