version: "2"
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        small:
          files: ["**/internal/**/*.go", "**/client/*.go", "!$test"]
          deny:
            - {pkg: html/template, desc: "it makes the linker keep every method, which adds 3 MB to each daemon"}
            - {pkg: text/template, desc: "it makes the linker keep every method, which adds 3 MB to each daemon"}
        pure:
          list-mode: strict
          files: ["**/internal/acl/*.go", "**/internal/placement/*.go", "**/internal/resource/*.go", "**/internal/scheduler/*.go", "**/internal/cluster/*.go", "!$test"]
          allow:
            - bytes
            - cmp
            - container/
            - errors
            - fmt
            - iter
            - maps
            - math$
            - math/big
            - math/bits
            - regexp
            - slices
            - sort
            - strconv
            - strings
            - time
            - unicode
            - github.com/tidwall/btree
            - github.com/clew-project/clew/internal/acl
            - github.com/clew-project/clew/internal/ids
            - github.com/clew-project/clew/internal/resource
            - github.com/clew-project/clew/internal/scheduler
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
