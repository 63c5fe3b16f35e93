# survmc's R worker: reads the user's file, then answers requests until its input closes.
# It lives beside base R, so that nothing the user defines or removes can reach it.
local(envir = new.env(parent = baseenv()), {
  MAGIC <- readBin(charToRaw("SMC1"), "integer", endian = "little")
  REAL_COLUMN <- -1
  INTEGER_COLUMN <- -2
  script <- Sys.getenv("SURVMC_FILE")
  name <- Sys.getenv("SURVMC_FUNCTION")
  requests <- replies <- -1L

  # The user's code may call closeAllConnections(); the descriptors outlive that.
  connect <- function() {
    if (anyNA(match(c(requests, replies), getAllConnections()))) {
      requests <<- file("/dev/fd/3", "rb", raw = TRUE)
      replies <<- file("/dev/fd/4", "wb", raw = TRUE)
    }
  }

  # The checks in readBin() and writeBin() would be a third of the cost of a call.
  read <- function(from, what, count) .Internal(readBin(from, what, count, NA_integer_, TRUE, FALSE))
  write <- function(values, to) .Internal(writeBin(values, to, NA_integer_, FALSE, TRUE))
  now <- function() .Internal(Sys.time())

  send <- function(texts, numbers = double()) {
    connect()
    bytes <- write(enc2utf8(texts), raw())
    write(c(MAGIC, length(bytes), length(numbers)), replies)
    write(bytes, replies)
    write(numbers, replies)
    flush.connection(replies)
  }

  refuse <- function(...) {
    stop(errorCondition(paste0(...), class = "survmc_refusal"))
  }

  # The table's texts follow the verb and the context. Its numbers are still in the pipe, from where
  # each column is read without a copy.
  read_table <- function(texts, rows, count) {
    kinds <- read(requests, "double", count)
    columns <- vector("list", count)
    label <- 2 + count
    for (at in seq_len(count)) {
      values <- read(requests, "double", rows)
      if (kinds[at] == INTEGER_COLUMN) {
        values <- as.integer(values)
      } else if (kinds[at] != REAL_COLUMN) {
        values <- texts[label + 1 + values]
        label <- label + kinds[at]
      }
      columns[[at]] <- values
    }
    attributes(columns) <- list(
      names = texts[2L + seq_len(count)], class = "data.frame", row.names = .set_row_names(rows)
    )
    columns
  }

  write_table <- function(table) {
    if (!is.null(table) && (!is.list(table) || length(table) > 0L && is.null(names(table)))) {
      refuse("expected a data frame, but it returned an object of class ", class(table)[1L])
    }
    table <- unclass(table)
    texts <- names(table)
    rows <- max(0L, lengths(table, use.names = FALSE))
    kinds <- rep.int(REAL_COLUMN, length(table))
    cells <- NULL
    for (at in seq_along(table)) {
      column <- table[[at]]
      if (is.object(column) && is.factor(column)) column <- as.character(column)
      if (!is.atomic(column) || is.array(column) && nrow(column) != length(column) ||
            length(column) != rows && length(column) != 1L) {
        refuse("the column `", texts[at], "` must hold one plain value for each row")
      }
      if (is.character(column)) {
        # Labels may repeat, so each cell is its own.
        texts <- c(texts, column)
        kinds[at] <- length(column)
        column <- `[<-`(seq_along(column) - 1, is.na(column), NA)
      } else if (is.integer(column) || is.logical(column)) {
        kinds[at] <- INTEGER_COLUMN
      } else if (!is.double(column)) {
        refuse("the column `", texts[at], "` holds neither numbers nor text")
      }
      cells <- c(cells, rep_len(as.double(column), rows))
    }
    list(texts = texts, numbers = c(rows, length(table), kinds, cells))
  }

  write_draw <- function(draw) {
    if (is.data.frame(draw)) draw <- list(data = draw)
    if (!is.list(draw) || !is.list(draw[["data"]]) || !all(names(draw) %in% c("data", "truth"))) {
      refuse("expected list(data = a data frame, truth = named numbers)")
    }
    truth <- draw[["truth"]]
    # unlist() would add the name of a number to the name of its entry.
    if (is.list(truth)) truth <- rapply(truth, function(x) if (length(x) == 1L) unname(x) else x)
    if (length(truth) > 0L && (!is.numeric(truth) || is.null(names(truth)))) {
      refuse("`truth` must be named numbers, such as c(beta.x = 0.7)")
    }
    data <- write_table(draw[["data"]])
    truth <- write_table(list(parameter = as.character(names(truth)), truth = as.double(truth)))
    list(texts = c(data$texts, truth$texts), numbers = c(data$numbers, truth$numbers))
  }

  # Pairs of a name and its path, for those that are there.
  locate <- function(names) {
    paths <- vapply(names, USE.NAMES = FALSE, FUN.VALUE = "", function(name) {
      rest <- sub("^[^ ]+ ", "", name)
      path <- if (startsWith(name, "file ")) rest else find.package(rest, quiet = TRUE)
      if (length(path) == 1L && file.exists(path)) path else NA_character_
    })
    as.vector(rbind(names, paths)[, !is.na(paths)])
  }

  # R's own packages change only with its version.
  reported <- paste("package", c(
    "base", "compiler", "datasets", "graphics", "grDevices", "grid", "methods", "parallel",
    "splines", "stats", "stats4", "tcltk", "tools", "utils"
  ))
  namespaces <- NULL
  sourced <- character()
  note_sourced <- function(file) {
    if (is.character(file) && length(file) == 1L && file.exists(file)) {
      path <- normalizePath(file)
      if (startsWith(path, home)) path <- substring(path, nchar(home) + 1L)
      if (!startsWith(path, tempdir())) sourced <<- c(sourced, paste("file", path))
    }
  }
  home <- paste0(normalizePath("."), "/")

  report_loaded <- function() {
    current <- loadedNamespaces()
    if (length(sourced) == 0L && identical(current, namespaces)) return()
    new <- setdiff(c(paste("package", current), sourced), reported)
    namespaces <<- current
    sourced <<- character()
    reported <<- c(reported, new)
    if (length(new) > 0L) send(c("loaded", locate(new)))
  }

  warned <- character()
  traceback <- ""
  depth <- 0L
  start <- 0

  on_warning <- function(condition) {
    level <- getOption("warn")
    if (level < 2L) {
      if (level >= 0L && length(warned) < 20L) warned <<- c(warned, conditionMessage(condition))
      for (restart in computeRestarts(condition)) {
        if (identical(restart[[1L]], "muffleWarning")) invokeRestart(restart)
      }
    }
  }

  on_error <- function(condition) {
    calls <- sys.calls()
    lines <- vapply(calls[-c(seq_len(depth), length(calls))], FUN.VALUE = "", function(call) {
      source <- attr(call, "srcref")
      place <- if (!is.null(source)) paste0(" at ", attr(source, "srcfile")$filename, ":", source[1L])
      paste0("  ", substr(deparse(call, nlines = 1L), 1L, 200L), place, "\n")
    })
    lines <- utils::tail(lines[!startsWith(lines, "  .handleSimpleError")], 40L)
    traceback <<- paste0(
      "Traceback (most recent call last):\n", paste(lines, collapse = ""),
      "Error: ", conditionMessage(condition), "\n"
    )
  }

  # Returns the value of `code`, or else sends the error and returns NULL.
  attempt <- function(code, failure) {
    traceback <<- ""
    tryCatch(
      withCallingHandlers(code, warning = on_warning, error = on_error),
      error = function(error) {
        seconds <- now() - start
        if (inherits(error, "survmc_refusal")) traceback <<- ""
        if (inherits(error, c("survmc_refusal", "packageNotFoundError"))) failure <- "fatal"
        report_loaded()
        message <- paste(trimws(c(conditionMessage(error), unique(warned))), collapse = "; ")
        send(c(failure, message, traceback), seconds)
        NULL
      }
    )
  }

  # The call for a context, and the variables that it names. It holds no values itself, or a
  # traceback and match.call() would spell out the data.
  prepare <- function(text, fitting) {
    offered <- c(eval(str2lang(text), baseenv()), list(seed = NULL))
    if (fitting) {
      first <- quote(data)
      offered["data"] <- list(NULL)
    } else {
      first <- quote(scenario)
      offered <- c(offered, offered$scenario[!names(offered$scenario) %in% names(offered)])
    }
    passed <- arguments[names(arguments) %in% names(offered)]
    if (length(arguments) > 0L && !names(arguments)[1L] %in% names(offered)) {
      passed <- c(first, passed)
    } else if (!fitting && is.null(passed[["scenario"]])) {
      # A misspelt key would leave the argument's default in force in every scenario.
      unused <- setdiff(names(offered$scenario), names(passed))
      if (length(unused) > 0L) refuse("it has no argument for the design key `", unused[1L], "`")
    }
    list(call = as.call(c(symbol, passed)), values = offered)
  }

  # The same few contexts come again and again.
  contexts <- list()
  prepared <- function(text, fitting) {
    if (is.null(contexts[[text]])) {
      if (length(contexts) > 100L) contexts <<- list()
      contexts[[text]] <<- prepare(text, fitting)
    }
    contexts[[text]]
  }

  answer <- function(texts) {
    fitting <- texts[1L] == "fit"
    numbers <- read(requests, "double", if (fitting) 3L else 1L)
    context <- prepared(texts[2L], fitting)
    offered <- context$values
    offered$seed <- as.integer(numbers[1L])
    if (fitting) offered$data <- read_table(texts, numbers[2L], numbers[3L])
    set.seed(offered$seed)
    if (globalenv()$.Random.seed[1L] != generator) {
      suppressWarnings(set.seed(offered$seed, kinds[1L], kinds[2L], kinds[3L]))
    }
    # eval() takes two frames.
    depth <<- sys.nframe() + 2L
    warned <<- character()
    start <<- now()
    value <- eval(context$call, offered, holder)
    seconds <- now() - start
    table <- if (fitting) write_table(value) else write_draw(value)
    warnings <- if (length(warned) > 0L) paste(trimws(unique(warned)), collapse = "; ") else ""
    report_loaded()
    send(c("result", warnings, table$texts), c(seconds, table$numbers))
  }

  load_function <- function() {
    for (reader in c("source", "sys.source")) {
      tracer <- as.call(list(function(file) note_sourced(file), quote(if (!missing(file)) file)))
      suppressMessages(trace(reader, tracer, print = FALSE, where = baseenv()))
    }
    lines <- readLines(script, warn = FALSE, encoding = "UTF-8")
    lines <- sub("^\xef\xbb\xbf", "", lines, useBytes = TRUE)
    Encoding(lines) <- ifelse(validUTF8(lines), "UTF-8", "latin1")[seq_along(lines)]
    source <- srcfilecopy(script, lines)
    code <- parse(text = lines, srcfile = source, keep.source = TRUE, encoding = "UTF-8")
    set.seed(1L)
    depth <<- sys.nframe() + 2L
    eval(code, globalenv())
    found <- get0(name, globalenv(), mode = "function", inherits = FALSE)
    if (is.null(found)) refuse("the file defines no such function; name one with `function`")
    found
  }

  user_function <- attempt(load_function(), "fatal")
  if (is.null(user_function)) quit(save = "no")
  symbol <- as.name(name)
  holder <- new.env(parent = globalenv())
  holder[[name]] <- user_function
  arguments <- sapply(as.character(names(formals(user_function))), as.name, simplify = FALSE)
  # A generator that the file chose stays; one that a call chooses does not reach the next call.
  set.seed(1L)
  kinds <- RNGkind()
  generator <- globalenv()$.Random.seed[1L]
  report_loaded()
  send(c("ready", R.version.string))

  serve <- function() {
    repeat {
      header <- read(requests, "integer", 3L)
      if (length(header) < 3L) return(TRUE)
      bytes <- read(requests, "raw", header[2L])
      texts <- read(bytes, "character", sum(bytes == as.raw(0L)))
      Encoding(texts) <- "UTF-8"
      if (texts[1L] == "locate") send(c("located", locate(texts[-1L]))) else answer(texts)
    }
  }

  # Handlers cost too much to set up for each call, so they stay until an error unwinds them.
  while (is.null(attempt(serve(), "error"))) next
})
