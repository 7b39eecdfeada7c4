package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/web/status"
)

var activeStates = []client.State{client.StateNew, client.StateNewSaving, client.StateSubmitted, client.StateAccepted, client.StateRunning}

func newAppsCommand() *cobra.Command {
	var (
		filter client.Filter
		states []string
		active bool
	)
	cmd := addJSONFlag(&cobra.Command{
		Use:   "apps",
		Short: "List applications",
		Long:  "List the applications that the ResourceManager remembers, oldest first.",
		Example: `  clew apps --active
  clew apps --state accepted --queue root.etl --json`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			for _, state := range states {
				filter.States = append(filter.States, client.State(strings.ToUpper(state)))
			}
			if active {
				filter.States = activeStates
			}
			apps, err := c.Apps(cmd.Context(), filter)
			if err != nil {
				return err
			}
			return show(cmd, apps, func(s *sheet) { listApps(s, apps) })
		}),
	})
	flags := cmd.Flags()
	flags.BoolVar(&active, "active", false, "only those that have not ended")
	flags.StringSliceVar(&states, "state", nil, "only those in these `states`, such as accepted,running")
	flags.StringSliceVar(&filter.Users, "user", nil, "only those of these `users`")
	flags.StringSliceVar(&filter.Queues, "queue", nil, "only those in these `queues`")
	flags.StringSliceVar(&filter.Types, "type", nil, "only those of these `types`, such as SPARK")
	flags.StringSliceVar(&filter.Tags, "tag", nil, "only those with one of these `tags`")
	cmd.MarkFlagsMutuallyExclusive("active", "state")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions([]string{"accepted", "running", "finished", "failed", "killed"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues)
	return cmd
}

func listApps(s *sheet, apps []client.App) {
	s.row("ID", "STATE", "RESULT", "USER", "QUEUE", "PROGRESS", "CONTAINERS", "MEMORY", "STARTED", "ELAPSED", "NAME")
	for _, app := range apps {
		var progress, containers, memory any = "", "", ""
		if !app.Hidden {
			progress, containers, memory = formatPercent(app.Progress), app.Containers, formatMemory(app.Allocated.MemoryMB)
		}
		s.row(app.ID, app.State, resultOf(app), app.User, app.Queue, progress, containers, memory,
			formatTime(app.Started), elapsed(app), app.Name)
	}
}

func resultOf(app client.App) client.FinalStatus {
	if app.FinalStatus == client.Undefined {
		return ""
	}
	return app.FinalStatus
}

func elapsed(app client.App) string {
	if app.Finished.IsZero() {
		return formatDuration(time.Since(app.Started))
	}
	return formatDuration(app.Finished.Sub(app.Started))
}

// appDetail is all that the ResourceManager tells of one application.
type appDetail struct {
	client.App
	appLending
	Attempts       []client.Attempt   `json:"attempts"`
	LiveContainers []client.Container `json:"liveContainers"`
	Use            *status.Use        `json:"use,omitempty"`
	// ContainerUse is by the id of a live container.
	ContainerUse map[string]*status.ContainerUse `json:"containerUse,omitempty"`
	Ended        *status.Ended                   `json:"ended,omitempty"`
}

func newAppCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:               "app ID",
		Short:             "Show one application, with its attempts and containers",
		Example:           "  clew app application_1700000000000_0001",
		Args:              cobra.MatchAll(cobra.ExactArgs(1), appIDs),
		ValidArgsFunction: completeApps(nil),
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			detail, err := describeApp(cmd.Context(), c, mustAppID(args[0]))
			if err != nil {
				return err
			}
			// The rest is of use to one who cannot reach the web port.
			endedErr := detail.addEnded(cmd)
			if err := show(cmd, detail, detail.fill); err != nil {
				return err
			}
			if detail.Hidden {
				return fmt.Errorf("this is only the outline: you may not view the use, diagnostics or containers of %v",
					detail.ID)
			}
			if endedErr != nil {
				// The error is not wrapped: the cluster has answered, so advice on finding one would mislead.
				return errors.New("its use and ended containers are not listed, as the web port gave no answer: " +
					endedErr.Error())
			}
			return nil
		}),
	})
}

func describeApp(ctx context.Context, c *client.Client, id client.AppID) (d appDetail, err error) {
	if d.App, err = c.App(ctx, id); err != nil {
		return d, err
	}
	d.LiveContainers = []client.Container{}
	if d.Attempts, err = c.Attempts(ctx, id); err == nil && len(d.Attempts) > 0 && !d.State.Over() {
		d.LiveContainers, err = c.Containers(ctx, d.Attempts[len(d.Attempts)-1].ID)
	}
	if errors.Is(err, client.ErrAccessDenied) {
		d.Hidden, err = true, nil
	}
	return d, err
}

func (d *appDetail) fill(s *sheet) {
	s.field("ID", d.ID)
	s.field("Name", d.Name)
	s.field("Type", d.Type)
	s.field("User", d.User)
	s.field("Queue", d.Queue)
	s.field("Priority", d.Priority)
	s.field("Tags", strings.Join(d.Tags, ", "))
	s.field("State", d.State)
	s.field("Result", resultOf(d.App))
	s.field("Started", formatTime(d.Started))
	s.field("Elapsed", elapsed(d.App))
	if d.Hidden {
		return
	}
	s.field("Progress", formatPercent(d.Progress))
	s.field("Allocated", fmt.Sprintf("%v in %s", d.Allocated, human.Plural(int(d.Containers), "container")))
	d.describeLending(s)
	s.field("Consumed", fmt.Sprintf("%d MB-seconds, %d vcore-seconds", d.MemoryMBSeconds, d.VCoreSeconds))
	describeUse(s, d.Use)
	s.field("Tracking URL", d.TrackingURL)
	s.field("Diagnostics", d.Diagnostics)
	listSizes(s, d.Use)
	if len(d.Attempts) > 0 {
		s.row()
		s.row("ATTEMPT", "STATE", "HOST")
	}
	for _, attempt := range d.Attempts {
		s.row(attempt.ID, attempt.State, attempt.Host)
	}
	if len(d.LiveContainers) > 0 {
		s.row()
		s.row("CONTAINER", "NODE", "SIZE", "USES", "PEAK")
	}
	for _, container := range d.LiveContainers {
		uses, peak := describeContainerUse(d.ContainerUse[container.ID.String()])
		s.row(container.ID, container.Node, fmt.Sprint(container.Size)+d.extraMark(container.ID), uses, peak)
	}
	listEnded(s, d.Ended)
}

func newKillCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:               "kill ID...",
		Short:             "Kill applications",
		Long:              "Kill applications, and wait until they have ended. One that had ended already is not an error.",
		Example:           `  clew kill application_1700000000000_0001 --reason "wrong input"`,
		Args:              cobra.MatchAll(cobra.MinimumNArgs(1), appIDs),
		ValidArgsFunction: completeApps(activeStates),
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			var problems []error
			for _, text := range args {
				err := killApp(cmd, c, mustAppID(text), reason)
				if problems = append(problems, err); errors.Is(err, client.ErrUnreachable) {
					break
				}
			}
			return errors.Join(problems...)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for the application's diagnostics")
	return cmd
}

func killApp(cmd *cobra.Command, c *client.Client, id client.AppID, reason string) error {
	app, err := c.App(cmd.Context(), id)
	switch {
	case err != nil:
	case app.State.Over():
		fmt.Fprintf(cmd.OutOrStdout(), "%v was already %s\n", id, app.State)
	default:
		if err = c.Kill(cmd.Context(), id, reason); err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "killed", id)
		}
	}
	return err
}

// appIDs checks that every argument is an application's id, for mustAppID.
func appIDs(_ *cobra.Command, args []string) error {
	for _, text := range args {
		if _, err := client.ParseAppID(text); err != nil {
			return err
		}
	}
	return nil
}

func mustAppID(text string) client.AppID {
	id, err := client.ParseAppID(text)
	if err != nil {
		panic(err)
	}
	return id
}

// completeFrom makes a shell completion of a question to the cluster. It gives up quickly and in silence.
func completeFrom(ask func(context.Context, *client.Client) []cobra.Completion) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		c, err := client.New(client.Config{Dir: confFlag(cmd)})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
		defer cancel()
		return ask(ctx, c), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeApps(states []client.State) cobra.CompletionFunc {
	return completeFrom(func(ctx context.Context, c *client.Client) (choices []cobra.Completion) {
		apps, _ := c.Apps(ctx, client.Filter{States: states})
		for _, app := range apps {
			choices = append(choices, cobra.CompletionWithDesc(app.ID.String(), printable(string(app.State)+" "+app.Name, "")))
		}
		return choices
	})
}
