import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/tables.css";
import "./styles/graphs.css";
import "./styles/narrow.css";
import { render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { Compare } from "./compare/Compare";
import { Explore } from "./explore/Explore";
import { Header, SCREENS } from "./Header";
import { Cost } from "./insight/Cost";
import { Findings } from "./insight/Findings";
import { Leaks } from "./insight/Leaks";
import { onKey } from "./keys";
import { asApiError } from "./lib/api";
import { shorten } from "./lib/format";
import { link, linkTo, type Place, redraw, usePlace } from "./lib/place";
import { parseRange } from "./lib/selection";
import { resume, session } from "./lib/session";
import { applyTheme, systemDark } from "./lib/settings";
import { Notice } from "./parts/Answer";
import { Files } from "./screens/Files";
import { Search } from "./screens/Search";
import { Services } from "./screens/Services";
import { Setup } from "./screens/Setup";
import { SignIn } from "./screens/SignIn";
import { Status } from "./screens/Status";
import { useUploads } from "./Uploads";

function Lost({ title, address }: { title: string; address: string }) {
  return (
    <Notice title={title}>
      <a class="button" href={address}>
        Start over
      </a>
    </Notice>
  );
}

function Screen({ at, onFiles }: { at: Place; onFiles: (files: File[]) => void }) {
  const [fault, recover] = useErrorBoundary();
  useEffect(() => (fault ? recover() : undefined), [at]);
  const home = linkTo("services");
  if (fault) return <Lost title={`This view broke: ${asApiError(fault).message}`} address={home} />;
  if (!parseRange(at.from, at.to) || (at.base_from && !parseRange(at.base_from, at.base_to))) {
    const address = link({ from: "", to: "", base_from: "", base_to: "" });
    return <Lost title="The time range in this link cannot be read" address={address} />;
  }
  switch (at.screen) {
    case "services":
      return <Services at={at} />;
    case "explore":
      return <Explore at={at} />;
    case "compare":
      return <Compare at={at} />;
    case "search":
      return <Search at={at} />;
    case "findings":
      return <Findings at={at} />;
    case "cost":
      return <Cost at={at} />;
    case "leaks":
      return <Leaks at={at} />;
    case "files":
      return <Files onFiles={onFiles} />;
    case "status":
      return <Status />;
    case "setup":
      return <Setup at={at} />;
    default:
      return <Lost title="There is no such screen" address={home} />;
  }
}

function App() {
  const at = usePlace();
  const uploads = useUploads();
  const screen = SCREENS.find(([id]) => id === at.screen)?.[1];
  const title = [shorten(at.service, 60), screen, "Flarestack"].filter(Boolean).join(" · ");
  useEffect(() => {
    document.title = title;
  }, [title]);
  if (session.asking) return <SignIn />;
  return (
    <>
      <Header at={at} />
      {/* A new key forgets the last tenant's answers, which would otherwise linger. */}
      <main key={at.tenant}>
        <Screen at={at} onFiles={uploads.send} />
      </main>
      {uploads.overlay}
    </>
  );
}

async function start() {
  applyTheme();
  systemDark().addEventListener("change", () => {
    applyTheme();
    redraw();
  });
  addEventListener("keydown", onKey);
  await resume();
  render(<App />, document.body);
}

void start();
