// Written by moot; `moot uninstall` removes it.
//
// Runs in each OpenCode terminal. It tells a moot process what the terminal shows, and starts a turn
// with a fixed text when that process says so. No mail passes through here. Each permission dialog gets
// a moot process of its own, which may come back with the person's answer.

import { type ChildProcess, execFile, spawn } from "node:child_process"
import { createInterface } from "node:readline"

declare const MOOT: { program: string; environment: Record<string, string> }

/** OpenCode offers no event for a change of page, mode or draft. */
const POLL_MS = 100
/** The pause before a dialog is relayed again, after moot could not take it. */
const RETRY_MS = 3000

interface Named {
  id: string
  name: string
}

interface Session {
  id: string
  parentID?: string
  agent?: string
  model?: { providerID: string; id: string; variant?: string }
}

type Choice = Pick<Session, "agent" | "model">

interface Happening {
  sessionID?: string
  parentID?: string
  error?: unknown
}

/** An open permission dialog. */
interface Dialog {
  id: string
  /** Missing until OpenCode has stored the call. */
  call?: { tool_name: string; tool_input: unknown; covers: string[] }
  answer(verdict: { decision: "once" | "reject"; message?: string }): Promise<unknown>
}

interface ToolPart {
  id: string
  callID?: string
  state?: { status: string; input?: unknown }
}

interface Widget {
  parent: Widget
  isDestroyed: boolean
  plainText?: string
  traits?: { role?: string }
  getChildren(): Widget[]
}

/** The little that moot needs of either version. */
interface Terminal {
  directory: string | undefined
  renderer: { currentFocusedRenderable: Widget | null }
  /** The id of the session on screen. */
  route(): string | undefined
  session(id: string): Session | undefined
  isRunning(id: string): boolean
  asks(id: string): boolean
  dialogs(id: string): Dialog[]
  /** The mode and model that the words under the prompt stand for. */
  choice(labels: string[]): Choice
  create(choice: Choice): Promise<string>
  show(id: string): void
  ring(id: string, text: string): Promise<unknown>
  warn(message: string): void
}

const env = { ...process.env, ...MOOT.environment }

/** Returns a function that keeps one moot process for each dialog that it is given, and no others. */
function relays(terminal: Terminal) {
  const running = new Map<string, ChildProcess>()
  function start({ id, call, answer }: Dialog) {
    const relay = execFile(MOOT.program, ["hook", "opencode", "--relay"], { env }, async (_, verdict) => {
      if (running.get(id) !== relay) return
      if (!verdict) return void setTimeout(() => running.get(id) === relay && running.delete(id), RETRY_MS)
      try {
        await answer(JSON.parse(verdict))
      } catch {
        terminal.warn("OpenCode did not take the answer that you gave through moot.")
      }
    })
    relay.stdin?.on("error", () => {}).end(JSON.stringify({ ...call, cwd: terminal.directory }))
    running.set(id, relay)
  }
  return (open: Dialog[]) => {
    for (const [id, relay] of running) {
      if (open.some((dialog) => dialog.id === id)) continue
      running.delete(id)
      relay.kill()
    }
    open.filter(({ id, call }) => call && !running.has(id)).forEach(start)
  }
}

function toolCall(tool_name: string, covers: string[], part: ToolPart | undefined): Dialog["call"] {
  return part?.state?.status === "running" ? { tool_name, tool_input: part.state.input, covers } : undefined
}

function connect(terminal: Terminal) {
  const relay = relays(terminal)
  const moot = spawn(MOOT.program, ["hook", "opencode", "--bridge"], { cwd: terminal.directory || undefined, env })
  const tell = (report: object) => moot.stdin.write(`${JSON.stringify(report)}\n`)
  moot.on("error", (error) => terminal.warn(`${error.message}. Run \`moot install opencode\`.`))
  moot.stderr.on("data", (text) => terminal.warn(String(text).trim()))
  moot.stdin.on("error", () => {})

  // The prompt loses the focus to dialogs, but still shows the mode.
  let prompt: Widget | undefined
  const texts = (widget: Widget): string[] =>
    widget === prompt ? [] : widget.plainText ? [widget.plainText] : widget.getChildren().flatMap(texts)
  const choice = () => terminal.choice(prompt && !prompt.isDestroyed ? texts(prompt.parent) : [])
  const isTyping = () => terminal.renderer.currentFocusedRenderable !== prompt || prompt?.plainText !== ""

  // Each session that an event has named, with its parent: a subagent can act before OpenCode lists it.
  const parents = new Map<string, string | undefined>()
  const root = (id: string): string => {
    const parent = parents.get(id) ?? terminal.session(id)?.parentID
    return parent ? root(parent) : id
  }

  let told = ""
  function look() {
    const focused = terminal.renderer.currentFocusedRenderable
    if (focused?.traits?.role === "prompt") prompt = focused
    const route = terminal.route()
    const shown = route ? terminal.session(root(route)) : undefined
    if (route && !shown) return // It is still loading.
    const family = shown ? [...new Set([shown.id, ...parents.keys()])].filter((id) => root(id) === shown.id) : []
    const session = shown && {
      id: shown.id,
      mode: shown.agent,
      running: terminal.isRunning(shown.id),
      asks: family.some(terminal.asks),
      family,
    }
    const view = { session, mode: choice().agent, typing: isTyping() }
    if (told !== JSON.stringify(view)) tell({ view })
    told = JSON.stringify(view)
    relay(family.flatMap(terminal.dialogs))
  }

  async function open() {
    const id = await terminal.create(choice())
    if (terminal.route() || isTyping()) throw new Error("its person began to type")
    terminal.show(id)
    look()
    return id
  }

  createInterface(moot.stdout).on("line", async (line) => {
    try {
      const order: "look" | { session: string | null; text: string } = JSON.parse(line)
      if (order === "look") look()
      else await terminal.ring(order.session ?? (await open()), order.text)
      tell({ done: null })
    } catch (error) {
      tell({ done: error instanceof Error ? error.message : JSON.stringify(error) })
    }
  })

  const timer = setInterval(look, POLL_MS)
  return {
    hear({ sessionID, parentID, error }: Happening) {
      if (!sessionID) return
      parents.set(sessionID, parentID ?? parents.get(sessionID))
      look()
      if (error) tell({ failed: { session: sessionID, error } })
      // OpenCode may not have stored the event yet.
      setTimeout(look)
    },
    close() {
      clearInterval(timer)
      relay([])
      moot.stdin.end()
    },
  }
}

interface Request2 {
  id: string
  action: string
  resources: string[]
  source?: { messageID: string; id: string }
}

interface Version2 {
  location?: { directory: string }
  renderer: Terminal["renderer"]
  client: { session: { create(input: object): Promise<Session>; synthetic(input: object): Promise<unknown> } }
  data: {
    listen(listener: (event: { details: { type: string; data: Happening } }) => void): () => void
    location: { agent: { list(location: unknown): Named[] | undefined } }
    session: {
      get(id: string): Session | undefined
      sync(id: string): Promise<void>
      status(id: string): string
      message: { get(id: string, messageID: string): { content?: ToolPart[] } | undefined }
      permission: { list(id: string): Request2[] | undefined; reply(input: object): Promise<unknown> }
      form: { list(id: string): unknown[] | undefined }
    }
  }
  ui: {
    router: { current(): { sessionID?: string }; navigate(route: object): void }
    model: { current(): { providerID: string; modelID: string; variant?: string } | undefined }
    toast: { show(toast: object): void }
  }
}

function setup(context: Version2) {
  const { client, data, ui, renderer } = context
  const isRunning = (id: string) => data.session.status(id) === "running"
  const moot = connect({
    directory: context.location?.directory,
    renderer,
    route: () => ui.router.current().sessionID,
    session: (id) => data.session.get(id),
    isRunning,
    asks: (id) => Boolean(data.session.permission.list(id)?.length || data.session.form.list(id)?.length),
    dialogs: (sessionID) =>
      (data.session.permission.list(sessionID) ?? []).map(({ id, action, resources, source }) => {
        const parts = source && data.session.message.get(sessionID, source.messageID)?.content
        const part = parts?.find((part) => part.id === source?.id)
        const answer = (verdict: object) => data.session.permission.reply({ sessionID, requestID: id, ...verdict })
        return { id, call: toolCall(action, resources, part), answer }
      }),
    choice([label]) {
      const agent = data.location.agent.list(context.location)?.find(({ name }) => isLabel(name, label))
      const model = ui.model.current()
      return { agent: agent?.id, model: model && { ...model, id: model.modelID } }
    },
    async create(choice) {
      const { id } = await client.session.create({ ...choice, location: context.location })
      await data.session.sync(id)
      return id
    },
    show: (sessionID) => ui.router.navigate({ type: "session", sessionID }),
    ring(sessionID, text) {
      const delivery = isRunning(sessionID) ? "steer" : "queue"
      return client.session.synthetic({ sessionID, text, delivery, description: "Mail from moot" })
    },
    warn: (message) => ui.toast.show({ title: "moot", message, variant: "error" }),
  })
  const stopListening = data.listen(({ details: { type, data } }) => {
    if (/^(session\.(created|execution)|permission|form)/.test(type)) moot.hear(data)
  })
  return () => {
    stopListening()
    moot.close()
  }
}

type Call<Output> = (input: object, options: { throwOnError: true }) => Promise<{ data: Output }>

interface Request1 {
  id: string
  permission: string
  patterns: string[]
  tool?: { messageID: string; callID: string }
}

interface Version1 {
  renderer: Terminal["renderer"]
  route: { current: { params?: { sessionID?: string } }; navigate(name: string, params: object): void }
  client: {
    app: { agents: Call<{ name: string }[]> }
    permission: { reply: Call<unknown> }
    session: Record<"create" | "get" | "promptAsync", Call<Session>>
  }
  state: {
    path: { directory: string }
    part(messageID: string): ToolPart[]
    provider: (Named & { models: Record<string, Named> })[]
    session: {
      get(id: string): Session | undefined
      status(id: string): { type: string } | undefined
      permission(id: string): Request1[]
      question(id: string): unknown[]
    }
  }
  event: { on(type: string, listener: (event: { properties: Happening }) => void): void }
  ui: { toast(toast: object): void }
  lifecycle: { onDispose(dispose: () => void): void }
}

async function tui(api: Version1) {
  const { state } = api
  const strict = { throwOnError: true } as const
  const agents = (await api.client.app.agents({}, strict)).data
  const moot = connect({
    directory: state.path.directory,
    renderer: api.renderer,
    route: () => api.route.current.params?.sessionID,
    session: (id) => state.session.get(id),
    isRunning: (id) => (state.session.status(id)?.type ?? "idle") !== "idle",
    asks: (id) => state.session.permission(id).length + state.session.question(id).length > 0,
    dialogs: (sessionID) =>
      state.session.permission(sessionID).map(({ id, permission, patterns, tool }) => {
        const part = tool && state.part(tool.messageID).find(({ callID }) => callID === tool.callID)
        const answer: Dialog["answer"] = ({ decision, message }) =>
          api.client.permission.reply({ requestID: id, reply: decision, message }, strict)
        return { id, call: toolCall(permission, patterns, part), answer }
      }),
    choice([label, ...rest]) {
      const provider = state.provider.find(({ name }) => rest.includes(name))
      const model = Object.values(provider?.models ?? {}).find(({ name }) => rest.includes(name))
      const agent = agents.find(({ name }) => isLabel(name, label))?.name
      return provider && model ? { agent, model: { providerID: provider.id, id: model.id } } : {}
    },
    create: async (choice) => (await api.client.session.create(choice, strict)).data.id,
    show: (sessionID) => api.route.navigate("session", { sessionID }),
    async ring(sessionID, text) {
      // Left out, these would be the defaults and not the session's own.
      const { agent, model } = (await api.client.session.get({ sessionID }, strict)).data
      const same = {
        agent,
        model: model && { providerID: model.providerID, modelID: model.id },
        variant: model?.variant,
      }
      return api.client.session.promptAsync({ sessionID, ...same, parts: [{ type: "text", text }] }, strict)
    },
    warn: (message) => api.ui.toast({ title: "moot", message, variant: "error" }),
  })
  for (const type of ["session.status", "session.error", "permission.asked", "question.asked"]) {
    api.event.on(type, ({ properties }) => moot.hear(properties))
  }
  api.lifecycle.onDispose(moot.close)
}

function isLabel(name: string, label: string | undefined) {
  return name.toLowerCase() === label?.toLowerCase()
}

// OpenCode 2 calls `setup`, and OpenCode 1 calls `tui`.
export default { id: "moot", setup, tui }
