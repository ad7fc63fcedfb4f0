import type { BrowserContextOptions } from "playwright-core";
import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE, systemClock } from "../../../lib/clock.ts";
import { NEVER_PROBED } from "../../../lib/proxies/check-state.ts";
import { listedName } from "../../../lib/sources/identity.ts";
import { addBan } from "../../../lib/state/bans.ts";
import { bucketOf, eachBucket, readRecords } from "../../../lib/state/buckets.ts";
import { appendFleetEvent } from "../../../lib/state/event-log.ts";
import { listFleets, recordSample, updateFleet } from "../../../lib/state/fleets.ts";
import { addPause } from "../../../lib/state/pauses.ts";
import { addUsage, newBatch } from "../../../lib/state/usage.ts";
import { names, PHONE, refresh, text, useChromium } from "../../support/browser.ts";
import { dashboardFor, TOKEN } from "../../support/dashboard.ts";
import { describeWith } from "../../support/programs.ts";
import { down, largeFleet, proxyState, seedFleet, seedOrphan, seedWait, writeRecords } from "../../support/seed.ts";
import {
  KUMA,
  seedMonitors,
  seedOutage,
  seedProbing,
  seedRun,
  seedShowcase,
  SHOWCASE_CONFIG,
  SHOWCASE_VIEWS,
} from "../../support/showcase.ts";

const NASTY = `=1+1 </td><img src=x onerror="window.ran=1"><script>window.ran=1</script> '"&amp;`;

const smallFleet = () => [
  proxyState("eu-10", { latencyMillis: 30 }),
  proxyState("eu-2", { latencyMillis: 200 }),
  proxyState("us-1", down("AuthFailed", "proxy answered 407")),
  proxyState("us-2", { skip: "SecretUnavailable", error: "no such Secret" }),
];
const hhmmss = (at: number) => new Date(at).toISOString().slice(11, 19);

describeWith(["chromium"], "the page in Chromium", () => {
  const open = useChromium();

  async function openWith(states, query = "", options: BrowserContextOptions = {}) {
    const dashboard = await dashboardFor();
    await seedFleet(dashboard.store, "prod", states);
    return { ...dashboard, page: await open(dashboard.url + query, options) };
  }

  /** Until `release` is called, the page's own requests get no answer. */
  async function holdAnswers(page) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    await page.route("**", (route) => released.then(() => route.continue()));
    return release;
  }

  describe("of proxies", () => {
    it("says how many are healthy, which are not and why, in words", async () => {
      const recovering = proxyState("us-3", { ...down("Timeout", ""), failures: 0, successes: 1 });
      const { page } = await openWith([...smallFleet(), recovering]);
      expect(await text(page, ".summary h2")).toBe("2 of 5 healthy");
      expect(await text(page, ".reasons")).toMatch(/AuthFailed login or account refused 1 .*SecretUnavailable .* 1$/);
      expect(await text(page, "#freshness")).toContain("Fresh");
      expect(await text(page, ".proxies tbody")).toMatch(
        /^us-1 .* AuthFailed proxy answered 407 .*us-3 .* Recovering was Timeout; its last probe passed/,
      );
      expect(await page.textContent(".strip title")).toBe("3 of the last 4 probes failed");
    });

    it("narrows by a label selector, and says what is wrong with a bad one", async () => {
      const { page } = await openWith([...smallFleet(), proxyState("de-1", { labels: { country: "DE" } })]);
      await page.getByLabel("Label selector").fill("country in (DE");
      await expect.poll(() => text(page, "main")).toContain("the selector cannot be read");
      await page.keyboard.type("),subnet=192.0.2.0/24");
      await expect.poll(() => names(page)).toEqual(["de-1"]);
      await page.reload();
      expect(await text(page, ".proxies tbody")).toMatch(/^de-1 .*country=DE .*ago$/);
    });

    it("searches, filters and sorts, and keeps the view in the URL", async () => {
      const { page } = await openWith(smallFleet());
      await page.click("th.name a");
      await expect.poll(() => names(page)).toEqual(["eu-2", "eu-10", "us-1", "us-2"]);
      await page.getByRole("searchbox").fill("US 407");
      await expect.poll(() => names(page)).toEqual(["us-1"]);
      await page.getByRole("searchbox").fill("nothing");
      await page.getByRole("link", { name: "Show all" }).click();
      await page.getByRole("link", { name: "Healthy 2" }).click();
      await expect.poll(() => names(page)).toHaveLength(2);
      await page.click("th.latency a");
      await page.click("th.latency[aria-sort=ascending] a");
      await expect.poll(() => names(page)).toEqual(["eu-2", "eu-10"]);
      await page.reload();
      expect(await names(page)).toEqual(["eu-2", "eu-10"]);
      await page.getByRole("link", { name: "SecretUnavailable" }).click();
      await expect.poll(() => names(page)).toEqual(["us-2"]);
      await page.goBack();
      await expect.poll(() => names(page)).toEqual(["eu-2", "eu-10"]);
    });

    it("applies both a search and a filter that is clicked before the search has been drawn", async () => {
      const { page } = await openWith([...smallFleet(), proxyState("eu-3", down("Timeout", "no answer"))]);
      const release = await holdAnswers(page);
      await page.getByRole("searchbox").fill("eu");
      await page.getByRole("link", { name: "Unhealthy 2" }).click();
      release();
      await expect.poll(() => names(page)).toEqual(["eu-3"]);
      expect(await page.inputValue("#q")).toBe("eu");
    });

    it("puts the exact match first, takes a pasted list line or a fleet's name, and counts what it found", async () => {
      const { url, store } = await dashboardFor();
      const nameOf = (n, username = "me") =>
        listedName({ scheme: "http", host: `10.0.1.${n}`, port: 3128 }, { username });
      const at = (n, more = {}, user?) => proxyState(nameOf(n, user), { endpoint: `http://10.0.1.${n}:3128`, ...more });
      await seedFleet(store, "acme", [at(10, down("Timeout", "no answer")), at(100), at(1), at(2), at(2, {}, "you")]);
      await seedFleet(store, "globex", [proxyState("other")]);
      const page = await open(`${url}?q=10.0.1.1`);
      expect(await names(page)).toEqual([1, 10, 100].map((n) => nameOf(n)));
      expect(await text(page, "#filters")).toBe("All 3 Healthy 2 Unhealthy 1");
      const asked = [];
      page.on("request", (request) => asked.push(request.url()));
      const lines = {
        "10.0.1.2:3128:me:hunter2": nameOf(2),
        "me:hunter2@192.0.2.1:3128": "other",
        "http://you:hunter2@10.0.1.2:3128": nameOf(2, "you"),
      };
      for (const [line, name] of Object.entries(lines)) {
        await page.fill("#q", line);
        await expect.poll(() => names(page)).toEqual([name]);
      }
      await page.reload();
      expect(await names(page)).toEqual([nameOf(2, "you")]);
      expect(asked.join()).not.toMatch(/hunter2|you/);
      await page.fill("#q", "globex");
      await expect.poll(() => names(page)).toEqual(["other"]);
    });

    it("draws one page of 10,000, and goes on a page for each Enter on Next, however fast", async () => {
      const { page } = await openWith(largeFleet(10_000));
      expect(await text(page, ".summary h2")).toBe("9,500 of 10,000 healthy");
      expect(await names(page)).toHaveLength(25);
      await page.getByRole("link", { name: "Next" }).focus();
      await page.keyboard.press("Enter");
      await expect.poll(() => text(page, ".pages")).toContain("26–50 of 10,000");
      const release = await holdAnswers(page);
      for (let press = 0; press < 3; press++) await page.keyboard.press("Enter");
      release();
      await expect.poll(() => text(page, ".pages")).toContain("101–125 of 10,000");
      await page.getByRole("searchbox").fill("proxy-9999");
      await expect.poll(() => names(page)).toEqual(["crawl/proxy-9999"]);
    });

    it("tells two lists of one file name apart, and says when there is no such fleet", async () => {
      const { url, store } = await dashboardFor();
      for (const place of ["eu", "us"]) await seedFleet(store, `/lists/${place}/proxies.txt`, [proxyState("same")]);
      const page = await open(url);
      expect(await text(page, "#fleets")).toBe("All fleets eu/proxies.txt us/proxies.txt");
      expect(await text(page, ".proxies tbody")).toMatch(/eu\/proxies.txt .* us\/proxies.txt/);
      await page.locator("td.name a").last().click();
      await expect.poll(() => text(page, "main")).toContain("Fleet us/proxies.txt");
      expect((await page.goto(`${url}?fleet=nope`)).status()).toBe(404);
      expect(await text(page, ".empty")).toContain("No such fleet");
    });

    it("gives no reassurance from a store that is three days old", async () => {
      const { page } = await openWith([proxyState("a", { probedAt: Date.now() - 3 * DAY - HOUR })]);
      expect(await page.title()).toBe("Stale · kube-rounds");
      expect(await text(page, "#notices")).toMatch(/1 verdict is stale. Nothing has been probed since .* 3d.* ago/);
      expect(await text(page, ".summary")).not.toContain("Every proxy is healthy");
      expect(await page.locator(".badge.good").count()).toBe(0);
    });

    it("says that verdicts are held, and why, also of a proxy that has none yet", async () => {
      const hold = { heldFor: "https://status.example", error: "got status 503" };
      const { page } = await openWith([
        proxyState("a", hold),
        proxyState("b", { ...hold, healthy: null, probedAt: 0 }),
      ]);
      const why = "no proxy can fetch https://status.example (got status 503), so either it is down or the proxies are";
      expect(await text(page, "#notices")).toBe(`Verdicts are held. 2 verdicts: ${why}`);
      expect(await text(page, "#proxies")).toContain("No verdict, held got status 503");
      expect(await text(page, ".summary .reasons")).toContain("Held the target or the proxies are down 2");
      expect(await page.title()).toMatch(/^Held/);
      expect(await page.locator(".badge.good").count()).toBe(0);
    });
  });

  describe("of the past", () => {
    async function afterOutage() {
      const dashboard = await dashboardFor();
      const vendors = ["acme", "acme", "Big Co", "Big Co", "Big Co"];
      const states = vendors.map((vendor, n) => proxyState(`p${n}`, { labels: { vendor } }));
      const [from, since] = [Date.now() - HOUR, Date.now() - 10 * MINUTE];
      states[4] = { ...states[4], ...down("AuthFailed", "proxy answered 407"), since };
      await seedFleet(dashboard.store, "prod", states);
      await seedProbing(dashboard.store, "prod");
      await seedOutage(dashboard.store, "prod", "p0", { from, to: from + 4 * MINUTE });
      await seedOutage(dashboard.store, "prod", "p4", { from: since, reason: "AuthFailed" });
      for (const name of ["p1", "p2"]) {
        await seedOutage(dashboard.store, "prod", name, { from: from - 20 * DAY, to: from - 20 * DAY + MINUTE });
      }
      return { ...dashboard, from, since };
    }

    it("says when a proxy was down and for how long, and the chart keeps the worst moment", async () => {
      const { url, from } = await afterOutage();
      const page = await open(url);
      expect(await text(page, ".chart h2")).toBe("Last 24 hours at worst 1 of 5 down");
      expect(await text(page, "tr:has-text('p0') .uptime")).toBe("99.72%");
      await page.getByRole("link", { name: "30 days" }).click();
      await expect.poll(() => text(page, ".chart h2")).toBe("Last 30 days at worst 2 of 5 down");
      await page.getByRole("link", { name: "p0" }).click();
      await page.waitForSelector("#outages");
      expect(await text(page, ".outages tbody")).toMatch(
        RegExp(`Timeout no answer within 5s .*${hhmmss(from)} .*${hhmmss(from + 4 * MINUTE)} 4m$`),
      );
    });

    it("groups by any label, worst first, and leads to a group's proxies", async () => {
      const { url, since } = await afterOutage();
      const page = await open(url);
      await page.getByRole("link", { name: "Groups" }).click();
      await page.waitForSelector("#groups");
      expect(await text(page, ".groups tbody")).toMatch(
        RegExp(
          `^Big Co . 1 down 1 AuthFailed .*${hhmmss(since)} 2 of 3 99.7\\d% 1 acme . All healthy - 2 of 2 99.86% 1$`,
        ),
      );
      await page.getByRole("link", { name: "subnet" }).click();
      await expect.poll(() => names(page)).toEqual(["192.0.2.0/24"]);
      await page.goBack();
      await page.getByRole("link", { name: "Big Co" }).click();
      await expect.poll(() => names(page)).toEqual(["p4", "p2", "p3"]);
    });

    it("lists events, newest first, by the visitor's clock", async () => {
      const { url, store, since } = await afterOutage();
      await appendFleetEvent(store, "prod", "1", { at: since, kind: "shrink", from: 50, to: 5 });
      const page = await open(`${url}?view=events`, { timezoneId: "Asia/Tokyo" });
      await expect.poll(() => text(page, ".events tbody tr")).toContain(`${hhmmss(since + 9 * HOUR)} p4`);
      expect(await text(page, ".events tbody")).toMatch(
        /p4 . Down AuthFailed .* p0 . Back up after 4m down .* p0 . Down Timeout/,
      );
      expect(await text(page, ".shrinks tbody")).toContain("prod from 50 to 5");
    });

    it("gives the chart's values to the keyboard and to a finger", async () => {
      const page = await open((await afterOutage()).url, PHONE);
      await page.focus(".bars");
      await page.keyboard.press("End");
      expect(await text(page, ".reading")).toMatch(/\d\d:\d\d to .*\d\d:\d\d: 1 down, 4 healthy, of 5$/);
      await page.tap(".bars");
      expect(await text(page, ".reading")).toMatch(/: 5 healthy, of 5$/);
    });

    it("charts the runs' counts of a store that has no events", async () => {
      const { url, store } = await dashboardFor();
      await seedFleet(store, "prod", smallFleet());
      await recordSample(store, "prod", { at: Date.now() - HOUR, healthy: 1, unhealthy: 3, unknown: 0 }, true);
      const page = await open(url);
      expect(await text(page, ".chart h2")).toContain("at worst 3 of 4 down");
      const [good, bad] = await Promise.all(
        ["healthy", "unhealthy"].map((it) => page.locator(`rect.${it}`).first().boundingBox()),
      );
      expect(bad.height / good.height).toBeCloseTo(3, 1);
    });

    it("shows a proxy's checks, bans, pause and labels", async () => {
      const { url, store } = await dashboardFor();
      await seedFleet(store, "prod", [proxyState("a", { labels: { vendor: "acme" } })]);
      await updateFleet(store, "prod", () => ({ checks: { shop: { sites: ["shop.example"] } } }));
      const [[fleet], now] = [(await listFleets(store)).fleets, Date.now()];
      const [record] = (await readRecords(store, fleet, now)).records;
      const checks = { ...record.checks, shop: { ...NEVER_PROBED, ...down("UnexpectedBody", "it holds captcha") } };
      const index = bucketOf("a", fleet.bucketCount);
      for await (const bucket of eachBucket(store, fleet, { now, range: [index, index] })) {
        await writeRecords(store, "prod", bucket, [{ ...record, checks }], now);
      }
      const context = { store, clock: { ...systemClock, now: () => now - MINUTE } };
      await addBan(context, { proxy: "a", site: "news.example", millis: HOUR });
      await addPause(context, { names: ["a"] }, HOUR);
      const page = await open(`${url}?proxy=a`);
      expect(await text(page, "#proxy")).toMatch(/Paused until .* Fails shop: UnexpectedBody Banned at news.example/);
      expect(await text(page, "#checks")).toMatch(
        /default .* Healthy .* shop shop.example . UnexpectedBody it holds captcha/,
      );
      expect(await text(page, "#bans")).toContain(hhmmss(now + HOUR - MINUTE));
      expect(await text(page, "#labels")).toContain("vendor acme");
      expect((await page.goto(`${url}?proxy=nope`)).status()).toBe(404);
    });

    it("finds a proxy by its address, which is all that a URL keeps of a name with a login", async () => {
      const listed = (host: string, username: string) =>
        proxyState(listedName({ scheme: "http", host, port: 3128 }, { username, password: "secret" }), {
          endpoint: `http://${host}:3128`,
        });
      const states = [listed("192.0.2.1", "a"), listed("192.0.2.2", "a"), listed("192.0.2.2", "b")];
      const { url, page } = await openWith(states, `?proxy=${states[0].name}`);
      expect(await text(page, "#proxy h2")).toBe(states[0].name);
      await page.goto(`${url}?proxy=192.0.2.2:3128`);
      await page.getByText("Show them").click();
      await expect
        .poll(async () => (await names(page)).toSorted())
        .toEqual([states[1].name, states[2].name].toSorted());
      expect((await page.goto(`${url}?proxy=192.0.2.1:3128&of=other`)).status()).toBe(404);
      expect((await page.goto(`${url}?proxy=192.0.2.3:3128`)).status()).toBe(404);
    });

    it("does not show a dead proxy's last site check as healthy", async () => {
      const { url, store } = await dashboardFor();
      await seedFleet(store, "prod", [proxyState("a", down("Timeout", "no answer"))]);
      await updateFleet(store, "prod", () => ({ checks: { shop: { sites: ["shop.example"] } } }));
      const [[fleet], now] = [(await listFleets(store)).fleets, Date.now()];
      const [record] = (await readRecords(store, fleet, now)).records;
      const checks = { ...record.checks, shop: { ...NEVER_PROBED, healthy: true, probedAt: now } };
      const index = bucketOf("a", fleet.bucketCount);
      for await (const bucket of eachBucket(store, fleet, { now, range: [index, index] })) {
        await writeRecords(store, "prod", bucket, [{ ...record, checks }], now);
      }
      expect(await text(await open(`${url}?proxy=a`), "#checks")).toMatch(/Timeout .* shop.example .*Was healthy/);
    });
  });

  describe("of jobs", () => {
    it("says what is on and what to do next, with an empty store or with monitors alone", async () => {
      const { url, reconfigure } = await dashboardFor();
      const page = await open(url);
      expect(await text(page, ".empty")).toMatch(/^No job is on Add a section to rounds.yaml.* start it again/);
      await reconfigure({ monitors: SHOWCASE_CONFIG.monitors });
      await refresh(page);
      await expect.poll(() => text(page, "#tabs")).toBe("Monitors Jobs");
      expect(await text(page, "#job-strip")).toMatch(/collect-monitors no run yet . sync-monitors no run yet/);
      expect(await text(page, "main")).not.toMatch(/proxies/i);
    });

    it("puts a failed or overdue job at the top, and a failed one no longer once it is off", async () => {
      const { url, store, reconfigure } = await dashboardFor({ config: { proxies: {}, gauges: {} } });
      await seedRun(store, "probe-proxies", { finishedAt: Date.now() - HOUR - MINUTE / 2 });
      await seedRun(store, "publish-gauges", { succeeded: false, error: "push refused" });
      const page = await open(url);
      expect(await text(page, "#notices")).toMatch(
        /publish-gauges: push refused The next try .* 1 job is overdue. probe-proxies .* 1h ago/,
      );
      await reconfigure({ waits: {} });
      await page.goto(`${url}?view=jobs`);
      expect(await text(page, "#jobs")).toMatch(/publish-gauges . Off/);
      expect(await page.locator(".notice:visible, .badge.bad").count()).toBe(0);
    });

    it("names a monitor that fails, an orphan, one that is skipped, and a deletion with its undo", async () => {
      const { url, store } = await dashboardFor({ config: { monitors: SHOWCASE_CONFIG.monitors } });
      const at = Date.now() - MINUTE;
      await seedMonitors(store, {
        rows: [
          { id: null, name: "Pay", owner: "pay/api", state: "failed", fault: "InvalidSpec", cause: "url is missing" },
          { id: 5, name: "Copy", owner: "shop/web", state: "skipped", cause: "it has two owners" },
        ],
        deletions: [{ id: 27, name: "Blog", owner: "blog/web", cause: "its owner is gone", at }],
      });
      await seedOrphan(store, { name: "Checkout", owner: "shop/checkout" }, Date.now() + 42 * MINUTE, KUMA);
      const page = await open(url);
      expect(await page.title()).toBe("1 monitor failed · kube-rounds");
      expect(await text(page, "#monitors")).toMatch(/Pay pay\/api . Failed InvalidSpec url is missing/);
      expect(await text(page, "#orphaned-monitors")).toMatch(/Checkout shop\/checkout .* 42m.* left .* 4 sightings/);
      expect(await text(page, "#skipped")).toMatch(/Copy shop\/web .* Skipped it has two owners/);
      expect(await text(page, "#deletions")).toMatch(RegExp(`Blog blog/web .* rounds restore 27 .*${hhmmss(at)}`));
      await page.getByRole("searchbox").fill("blog");
      await expect.poll(() => page.locator("tbody tr").count()).toBe(1);
    });

    it("gives every cause of a wait, and says when its objects cannot be read", async () => {
      const { url, store } = await dashboardFor();
      const standings = "abcdef".split("").map((it) => ({
        object: `Job ${it}`,
        target: 0,
        outcome: "pending",
        message: `no ${it}`,
      }));
      await seedWait(store, "web", { standings, message: "Job a: no a (and 5 more)", readError: "jobs is forbidden" });
      const page = await open(url);
      await page.getByText("2 more").click();
      expect(await text(page, "#waits")).toMatch(
        /Cannot read jobs is forbidden Job a: no a Job b: no b .* Job f: no f 10m/,
      );
    });
  });

  describe("while it is open", () => {
    it("fills in by itself, from an empty store and with a token", async () => {
      const { url, store, advance } = await dashboardFor({ token: TOKEN, config: { proxies: {} } });
      const page = await open(url, { httpCredentials: { username: "me", password: TOKEN } });
      expect(await text(page, "main")).toContain("No proxies yet");
      await seedFleet(store, "prod", smallFleet());
      advance();
      await expect.poll(() => page.title()).toBe("2 of 4 healthy · kube-rounds");
      expect(await page.getByRole("searchbox").isVisible()).toBe(true);
    });

    it("keeps what is being typed when a notice appears above it", async () => {
      const { page, advance } = await openWith(smallFleet());
      await page.getByRole("searchbox").pressSequentially("eu");
      advance(HOUR);
      await refresh(page);
      await expect.poll(() => text(page, "#notices")).toContain("3 verdicts are stale");
      expect(await page.inputValue("input:focus")).toBe("eu");
    });

    it("says that it has paused while text is selected, and does not pause for good", async () => {
      const { page, advance } = await openWith(smallFleet());
      await page.locator("td.name small").first().selectText();
      advance(HOUR);
      await refresh(page);
      await expect.poll(() => text(page, "#status")).toContain("Updates are paused");
      expect(await page.evaluate("String(getSelection())")).toBe("http://192.0.2.1:3128");
      await page.clock.setSystemTime(Date.now() + MINUTE);
      await refresh(page);
      await expect.poll(() => text(page, "#freshness")).toContain("Stale");
      expect(await page.isVisible("#status")).toBe(false);
    });

    it("warns in view, with the right cause, when the token changes or the server is gone", async () => {
      const { url, store, reconfigure, close } = await dashboardFor({ token: TOKEN });
      await seedFleet(store, "prod", largeFleet(30));
      const page = await open(url, { httpCredentials: { username: "me", password: TOKEN } });
      await page.locator("footer").scrollIntoViewIfNeeded();
      await reconfigure({}, `${TOKEN}2`);
      await refresh(page);
      await expect.poll(() => text(page, "#status")).toContain("asks for a new token");
      await close();
      await refresh(page);
      await expect.poll(() => text(page, "#status")).toContain("No answer from rounds");
      expect(await page.evaluate("scrollY")).toBeGreaterThan(500);
      expect((await page.locator("#status").boundingBox()).y).toBeGreaterThanOrEqual(0);
      expect([await page.isVisible("#freshness"), await page.title()]).toEqual([false, "Not updating · kube-rounds"]);
    });
  });

  describe("in every view", () => {
    /** Puts one text wherever someone else's text can go. */
    async function everywhere(it: string, name = it) {
      const { url, store } = await dashboardFor({ config: { proxies: {} } });
      await seedFleet(store, "other", []);
      await seedFleet(store, name, [proxyState(name, { ...down("Timeout", it), labels: { note: name } })]);
      await seedOutage(store, name, name, { from: Date.now() - HOUR, error: it });
      await seedMonitors(store, { rows: [{ id: 1, name, owner: name, state: "failed", cause: it }] });
      await seedWait(store, name, { message: it });
      const used = { fleet: name, site: name, client: name, requests: 1, failed: 0, bytes: 1, cost: 1 };
      await addUsage(store, "gateways", newBatch([used], Date.now()));
      await seedRun(store, "probe-proxies", { succeeded: false, error: it }, { warnings: [it] });
      const views = ["", `?proxy=${encodeURIComponent(name)}`, "?view=groups&by=note"];
      return [
        ...views,
        ...["events", "traffic&by=site", "monitors", "waits", "jobs"].map((view) => `?view=${view}`),
      ].map((query) => url + query);
    }

    it("markup and quotes stay text, also after a refresh", async () => {
      const urls = await everywhere(NASTY);
      const page = await open(`${urls[0]}?q=${encodeURIComponent(NASTY)}`, { bypassCSP: true });
      await page.click("th.name a");
      await page.waitForSelector("th.name[aria-sort=ascending]");
      expect([await names(page), await page.inputValue("#q")]).toEqual([[NASTY], NASTY]);
      for (const url of urls) {
        await page.goto(url);
        expect(await page.textContent("tbody"), url).toContain(url.includes("proxy=") ? "onerror" : NASTY);
        expect(await page.locator("main :is(img, script)").count()).toBe(0);
        expect(await page.evaluate("window.ran")).toBeUndefined();
      }
    });

    it("a reversed, piled-up or endless text is plain, and stays in its row", async () => {
      const urls = await everywhere(`a\u202eb Z${"\u0301".repeat(80)} ${"long ".repeat(800)}`, "c\u202ed");
      const page = await open(urls[0]);
      for (const url of urls) {
        await page.goto(url);
        const all = (await page.textContent("body")) + (await page.title());
        expect(all, url).toContain("\\u202e");
        expect(all).not.toMatch(/\u202e|\u0301{5}/);
        for (const row of await page.locator("tr").all()) expect((await row.boundingBox()).height).toBeLessThan(170);
      }
    });

    it("a phone needs no sideways scrolling, whatever the names", async () => {
      const urls = await everywhere("y".repeat(200), "x".repeat(250));
      const page = await open(urls[0], PHONE);
      for (const url of urls) {
        await page.goto(url);
        expect(await page.evaluate("document.documentElement.scrollWidth"), url).toBe(320);
      }
    });

    it("a phone gets labelled figures and targets that a finger can hit, and the dark scheme is followed", async () => {
      const { url, store } = await dashboardFor({ config: SHOWCASE_CONFIG });
      await seedShowcase(store);
      const page = await open(url, PHONE);
      const label = `getComputedStyle(document.querySelector("td.uptime"), "::before").content`;
      expect(await page.evaluate(label)).toBe('"Uptime"');
      for (const query of Object.values(SHOWCASE_VIEWS)) {
        await page.goto(url + query);
        const small = await page.$$eval("a, input, summary", (all) =>
          all
            .filter(({ offsetWidth, offsetHeight }) => Math.min(offsetWidth, offsetHeight) < 40)
            .map((it) => it.outerHTML),
        );
        expect(small).toEqual([]);
      }
      const red = async () =>
        Number(/\d+/.exec(await page.evaluate("getComputedStyle(document.body).backgroundColor")));
      expect(await red()).toBeGreaterThan(200);
      await page.emulateMedia({ colorScheme: "dark" });
      expect(await red()).toBeLessThan(50);
    });
  });
});
