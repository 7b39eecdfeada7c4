package ipc

import (
	"errors"
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// Class is the name of a Java exception class, which tells a Hadoop client how to react to an error.
// errors.Is(err, class) reports whether err is an Error of exactly that class.
type Class string

const yarnExceptions = "org.apache.hadoop.yarn.exceptions."

// The classes that clients retry.
const (
	Standby       Class = "org.apache.hadoop.ipc.StandbyException"
	Retriable     Class = "org.apache.hadoop.ipc.RetriableException"
	NMNotYetReady Class = yarnExceptions + "NMNotYetReadyException"
)

// The classes that end a call.
const (
	AccessControl                   Class = "org.apache.hadoop.security.AccessControlException"
	Authorization                   Class = "org.apache.hadoop.security.authorize.AuthorizationException"
	InvalidToken                    Class = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
	ServiceFailed                   Class = "org.apache.hadoop.ha.ServiceFailedException"
	HealthCheckFailed               Class = "org.apache.hadoop.ha.HealthCheckFailedException"
	Yarn                            Class = yarnExceptions + "YarnException"
	ApplicationNotFound             Class = yarnExceptions + "ApplicationNotFoundException"
	ApplicationAttemptNotFound      Class = yarnExceptions + "ApplicationAttemptNotFoundException"
	ApplicationMasterNotRegistered  Class = yarnExceptions + "ApplicationMasterNotRegisteredException"
	ContainerNotFound               Class = yarnExceptions + "ContainerNotFoundException"
	FeatureNotEnabled               Class = yarnExceptions + "YARNFeatureNotEnabledException"
	InvalidApplicationMasterRequest Class = yarnExceptions + "InvalidApplicationMasterRequestException"
	InvalidAuxService               Class = yarnExceptions + "InvalidAuxServiceException"
	InvalidContainer                Class = yarnExceptions + "InvalidContainerException"
	InvalidContainerRelease         Class = yarnExceptions + "InvalidContainerReleaseException"
	InvalidLabelResourceRequest     Class = yarnExceptions + "InvalidLabelResourceRequestException"
	InvalidResourceBlacklistRequest Class = yarnExceptions + "InvalidResourceBlacklistRequestException"
	InvalidResourceRequest          Class = yarnExceptions + "InvalidResourceRequestException"
)

func (c Class) Error() string { return string(c[strings.LastIndexAny(string(c), ".$")+1:]) }

// Errorf returns an error that reaches the caller as an exception of this class.
func (c Class) Errorf(format string, args ...any) error {
	return &Error{Class: c, Message: fmt.Sprintf(format, args...)}
}

// Error is an exception that a peer sent, or that a handler wants sent.
type Error struct {
	Class   Class
	Message string
}

// Error returns the message without the stack trace that a Java server appends to it.
func (e *Error) Error() string {
	message, _, _ := strings.Cut(e.Message, "\n\tat ")
	if message == "" {
		return e.Class.Error()
	}
	return message
}

func (e *Error) Unwrap() error { return e.Class }

// classOf returns the class under which err is sent. Without one of its own that is YarnException, which no client retries.
func classOf(err error) Class {
	if class, ok := errors.AsType[Class](err); ok {
		return class
	}
	return Yarn
}

// Serialize returns err in the form that reports one container's failure inside a successful reply.
func Serialize(err error) *yarnpb.SerializedException {
	return &yarnpb.SerializedException{ClassName: new(string(classOf(err))), Message: new(err.Error()), Trace: new("")}
}

// Deserialize is the inverse of Serialize.
func Deserialize(x *yarnpb.SerializedException) error {
	return &Error{Class: Class(x.GetClassName()), Message: x.GetMessage()}
}
