# Requests for skill search, each with the public skills that serve it. The labels are model-labelled.
#
# The corpus is every SKILL.md under `sources`: 575 files with 561 names. Where two files have one
# name, the first in this order counts. A skill is Chinese if over 12% of its characters are.
#
# Python's random.Random(7) drew 195 targets from the sorted names of the English skills, then 25
# from the Chinese, and none was dropped. A model read the name and the start of the description of
# every skill. For each target it wrote what a user with that need might type, not knowing of the
# skill. It saw no ranking, and changed no request afterwards.
#
# skills:   The target, then any others that would serve as well. Finding any one is a hit.
# language: `en` and `zh` are in the target's language. `zh-en` is Chinese, for an English skill.
# split:    Alternate requests. Adjust a ranking on `tune` alone, and report `test`.

sources:
  - repository: https://github.com/anthropics/skills
    commit: 9d2f1ae187231d8199c64b5b762e1bdf2244733d
    folder: skills
  - repository: https://github.com/obra/superpowers
    commit: 44c9b2d6e889982ac18c27d05a19fefe335194e1
    folder: skills
  - repository: https://github.com/openai/skills
    commit: f6b8344b4e519f964d8884d6f60b57991f3f4993
    folder: skills
  - repository: https://github.com/vercel-labs/agent-skills
    commit: b9c8ee0643d87d3c5a953d1e22382ff2ead39229
    folder: skills
  - repository: https://github.com/K-Dense-AI/claude-scientific-skills
    commit: 899a51bfbd63218153b272c9459dcb4a7ae88da6
    folder: scientific-skills
  - repository: https://github.com/trailofbits/skills
    commit: 293fb74c3151cceda32a85a545fe8acd67f8f5c6
    folder: plugins
  - repository: https://github.com/coreyhaines31/marketingskills
    commit: c21a984a56da10fb6085e6334f6f60929220a4da
    folder: skills
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: bio-research
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: customer-support
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: data
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: design
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: engineering
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: enterprise-search
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: finance
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: human-resources
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: legal
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: marketing
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: operations
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: product-management
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: productivity
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: sales
  - repository: https://github.com/anthropics/knowledge-work-plugins
    commit: 5267cf7bff3031921d4474b8e8f86ad02d2b8f6d
    folder: small-business
  - repository: https://github.com/JimLiu/baoyu-skills
    commit: 7c5e81fd158c6e14ff0c87b1eced24c9a2bf3f0c
    folder: skills
  - repository: https://github.com/alchaincyf/huashu-skills
    commit: 35e7cf31328f6de07e5d125bfd094791f84b2352
  - repository: https://github.com/cat-xierluo/legal-skills
    commit: 49ebf69239c6a6f49604dc405eeb5b1810e09f9c
    folder: skills
  - repository: https://github.com/yunshu0909/yunshu_skillshub
    commit: d72010b235b4c62d368b8d64641571f5b63a301a

requests:
  - request: "I have a shapefile of school districts and a CSV of 4,000 home addresses with lat/long. Which district is each home in?"
    skills: [geopandas, geomaster]
    language: en
    split: tune
  - request: "Can untrusted request input reach a SQL call anywhere in this Java service, even across several files and helper layers? I need a whole-repo scan that follows the data, grep isn't enough."
    skills: [codeql]
    language: en
    split: test
  - request: "Nobody in our lab can tell which notebook produced which h5ad, and everyone spells cell types differently. I want every dataset versioned, with its history and consistent labels."
    skills: [lamindb]
    language: en
    split: tune
  - request: "My mum sent me a study saying coffee prevents dementia. 212 people, self-reported, no control for income. How much should I believe it?"
    skills: [scientific-critical-thinking]
    language: en
    split: test
  - request: "The external auditors found 3 of 25 invoices paid without a second approval. Is that a significant deficiency or a material weakness, and how do I write it up?"
    skills: [audit-support, sox-testing]
    language: en
    split: tune
  - request: "Turn this blog post into about ten illustrated slides that people can flip through."
    skills: [baoyu-slide-deck, huashu-slides, pptx]
    language: en
    split: test
  - request: "Our dialog says \"Operation failed (code 4012)\" when a card is declined. What should it say instead?"
    skills: [ux-copy]
    language: en
    split: tune
  - request: "I've got two BED files with about 80 million rows each, and bioframe runs out of memory finding the closest gene to every peak. Need something faster that gives me a dataframe back."
    skills: [polars-bio, gtars]
    language: en
    split: test
  - request: "Here's last year's orders export. Make one page I can email to my boss where she can pick a region and see the totals and graphs change."
    skills: [build-dashboard]
    language: en
    split: tune
  - request: "checkout has been throwing 500s for 20 minutes and customers are tweeting. what do I do first and who do I tell"
    skills: [incident-response]
    language: en
    split: test
  - request: "I'm sizing a bracket and want it as light and as stiff as possible, with 6 dimensions to vary and a stress limit. Show me the best trade-offs in Python, not one answer."
    skills: [pymoo]
    language: en
    split: tune
  - request: "I don't have an API key, only my normal Gemini login in the browser. Can you send it this photo and a prompt from the terminal?"
    skills: [baoyu-danger-gemini-web]
    language: en
    split: test
  - request: "Is there a free full-text copy of 10.1038/s41586-021-03819-2 anywhere?"
    skills: [paper-lookup, research-lookup]
    language: en
    split: tune
  - request: "My pandas script dies on 400 GB of parquet files. We have a cluster of eight machines and I'd rather not rewrite it in Spark."
    skills: [dask, vaex]
    language: en
    split: test
  - request: "Given RA 10.68 and Dec 41.27, how high above the horizon will that be from Mauna Kea at midnight tonight?"
    skills: [astropy]
    language: en
    split: tune
  - request: "I'm thinking of adding some kind of sharing to my notes app but haven't worked out what it should be. Talk it through with me before we write any code."
    skills: [brainstorming, product-brainstorming, design-exploration]
    language: en
    split: test
  - request: "Why do more people pick the middle plan once we show an expensive third one? What other effects like that could we use without being sleazy?"
    skills: [marketing-psychology]
    language: en
    split: tune
  - request: "For chapter 2 of my thesis I need to survey everything published since 2015 on gut bacteria and depression, with inclusion criteria and a PRISMA diagram."
    skills: [literature-review]
    language: en
    split: test
  - request: "The article in draft.md is done, please put it on our WeChat account."
    skills: [baoyu-post-to-wechat]
    language: en
    split: tune
  - request: "I want Claude Code to work on this Go repo inside Docker from VS Code, so it can't touch the rest of my laptop. Set that up."
    skills: [devcontainer-setup]
    language: en
    split: test
  - request: "An agency wrote these three posts for us. Do they sound like us? Our tone guide is attached, and tell me if any claim could get us in trouble."
    skills: [brand-review]
    language: en
    split: tune
  - request: "Only Maria knows how we handle refunds and she leaves next month. Help me get the steps and who's responsible for each one on paper."
    skills: [process-doc]
    language: en
    split: test
  - request: "Investors want a proper in-depth study of the European heat pump industry: size, growth, main players, regulation, five-year outlook."
    skills: [market-research-reports]
    language: en
    split: tune
  - request: "save this thread into my Obsidian vault https://x.com/karpathy/status/1617979122625712128"
    skills: [baoyu-danger-x-to-markdown, baoyu-url-to-markdown]
    language: en
    split: test
  - request: "Q3 revenue came in $420k under budget. The CFO wants to know how much was price, how much was volume and how much was mix."
    skills: [variance-analysis]
    language: en
    split: tune
  - request: "Put our RNA extraction method on protocols.io so it gets a DOI we can cite."
    skills: [protocolsio-integration]
    language: en
    split: test
  - request: "We're moving the payroll database to a new server on Saturday night and I have to get it past the CAB on Thursday. Write up what they'll need."
    skills: [change-request]
    language: en
    split: tune
  - request: "TypeError: Cannot read properties of undefined (reading 'id') at OrderService.finalize. Only happens in production, started yesterday."
    skills: [debug, systematic-debugging]
    language: en
    split: test
  - request: "Things are slow at the shop. Look at what's been selling, come up with a promo, make the graphics in Canva and get it out to our HubSpot list."
    skills: [run-campaign, canva-creator]
    language: en
    split: tune
  - request: "I need pKa values and the dominant tautomer for 60 compounds by Friday, and we have no cluster or quantum chemistry licences."
    skills: [rowan]
    language: en
    split: test
  - request: "Suppose I quit in March to do my startup full time. Play out the ways the next two years could go, good and bad, and how likely each is."
    skills: [what-if-oracle]
    language: en
    split: tune
  - request: "notes.md is one wall of text. Give it some structure so it's readable, without changing my words."
    skills: [baoyu-format-markdown]
    language: en
    split: test
  - request: "Write a serial dilution for our Hamilton STAR in Python, then read the plate on the CLARIOstar. I'd like to dry-run it first."
    skills: [pylabrobot]
    language: en
    split: tune
  - request: "I have 24 mzML files off the Orbitrap. Which proteins differ in abundance between treated and control?"
    skills: [pyopenms]
    language: en
    split: test
  - request: "Get my Snakemake pipeline running on Latch so the wet lab people can start it from a form."
    skills: [latchbio-integration]
    language: en
    split: tune
  - request: "My essay on remote work is 3,000 words with no pictures. Work out where some would help and make them."
    skills: [baoyu-article-illustrator, svg-article-illustrator, handdrawn-article-illustrator, huashu-image-upload]
    language: en
    split: test
  - request: "Clean up these 20k SMILES, strip the salts, and pick 500 that are as different from each other as possible."
    skills: [datamol, rdkit]
    language: en
    split: tune
  - request: "We've booked an outside firm to look at our contracts' security in three weeks. What should we tidy up first so we don't waste their time?"
    skills: [audit-prep-assistant]
    language: en
    split: test
  - request: "I'm tired of explaining what we sell, who buys it and why we're different every time I ask you for copy. Can we write that down once?"
    skills: [product-marketing]
    language: en
    split: tune
  - request: "My Python app sends the same 30k-token system prompt to Sonnet on every call and the bill is huge. How do I cut it?"
    skills: [claude-api]
    language: en
    split: test
  - request: "Just got handed this customers table and I've never seen it before. What's in it, and is anything off?"
    skills: [explore-data, exploratory-data-analysis]
    language: en
    split: tune
  - request: "In my Next.js gallery I want the thumbnail to grow into the big photo when you click through to the detail page."
    skills: [vercel-react-view-transitions]
    language: en
    split: test
  - request: "We make invoicing software for freelancers. Which other companies have the same audience and might do a webinar or a bundle with us?"
    skills: [co-marketing]
    language: en
    split: tune
  - request: "I want a box offering 10% off to appear when someone's about to leave the site. What should it say and how often should it show?"
    skills: [popups]
    language: en
    split: test
  - request: "Throw random inputs at my Rust crate's parser until it panics."
    skills: [cargo-fuzz]
    language: en
    split: tune
  - request: "counts.csv has reads per gene for 6 knockout and 6 wild-type mouse livers, done in two batches. Which genes go up or down?"
    skills: [pydeseq2]
    language: en
    split: test
  - request: "Closing up the shop for the weekend. How did we do compared with last week?"
    skills: [friday-brief, business-pulse]
    language: en
    split: tune
  - request: "We'd like to show up on Google for \"dog groomer in <city>\" for 800 cities. We have the listings in a database. How do we build that without being penalised as thin?"
    skills: [programmatic-seo]
    language: en
    split: test
  - request: "Run a quick static scan over this repo for security holes."
    skills: [semgrep, codeql]
    language: en
    split: tune
  - request: "I run a bakery and have no lawyer. A supplier sent this 12-page agreement. Anything in there I shouldn't sign?"
    skills: [contract-review, review-contract, contract-copilot]
    language: en
    split: test
  - request: "We go live on Starknet next week. Can anyone drain the bridge in src/bridge.cairo?"
    skills: [cairo-vulnerability-scanner]
    language: en
    split: tune
  - request: "I have test scores from 40 schools, some with only five pupils. I want partial pooling and credible intervals for each school's effect."
    skills: [pymc]
    language: en
    split: test
  - request: "Map who calls what in this repo, and show me every route from a public handler down to decrypt_blob."
    skills: [trailmark, trailmark-structural]
    language: en
    split: tune
  - request: "Our reps freeze when a buyer says \"too expensive\" or \"we already have a tool\". Give them something to keep open during calls."
    skills: [sales-enablement]
    language: en
    split: test
  - request: "The fuzzer has run for three days and found nothing. How can I see which parts of the code it never gets to?"
    skills: [coverage-analysis]
    language: en
    split: tune
  - request: "Our Vi-CELL and NanoDrop each export their own weird spreadsheet. I need them in one standard format that the LIMS can take."
    skills: [instrument-data-to-allotrope]
    language: en
    split: test
  - request: "From last week's pentest, client.burp: list every response that set a cookie without HttpOnly."
    skills: [burpsuite-project-parser]
    language: en
    split: tune
  - request: "We charge $9 a month flat and I suspect it's too low. Should we go per seat, and what would the plans be?"
    skills: [pricing]
    language: en
    split: test
  - request: "This repo is far too big for the small local model. Hand it only parse_header and what that depends on, and have it propose a patch."
    skills: [slicing-code-context]
    language: en
    split: tune
  - request: "draw a red fox asleep in the snow, widescreen"
    skills: [baoyu-image-gen, generate-image, baoyu-danger-gemini-web, image]
    language: en
    split: test
  - request: "Find me 100 dental practices around Austin that might need our booking software, with someone to contact at each."
    skills: [prospecting]
    language: en
    split: tune
  - request: "Zendesk wants 30% more at renewal and Freshdesk has sent a quote. Should we stay or switch, all costs considered?"
    skills: [vendor-review]
    language: en
    split: test
  - request: "We watched eight people try the new checkout and I've pasted my notes below. What patterns come out, and what should we fix?"
    skills: [research-synthesis, synthesize-research, customer-research]
    language: en
    split: tune
  - request: "What have people been saying about my store lately, across the Yelp reviews, support emails and PayPal disputes?"
    skills: [customer-pulse, customer-pulse-check]
    language: en
    split: test
  - request: "My company has agreed to put our internal CLI on GitHub for everyone. What do I need to do before flipping the switch?"
    skills: [open-sourcing]
    language: en
    split: tune
  - request: "Take my Solidity project through the usual safety checks before I deploy, Slither and whatever else I should be doing."
    skills: [secure-workflow-guide, guidelines-advisor]
    language: en
    split: test
  - request: "I have to pay my six staff on the 15th and I'm not sure the money will be there."
    skills: [plan-payroll, cash-flow-snapshot]
    language: en
    split: tune
  - request: "What would Ogilvy and Seth Godin each say about our plan to drop the free tier? I'd like to hear them disagree."
    skills: [marketing-council]
    language: en
    split: test
  - request: "AFL never gets past the CRC check at the top of my decoder, so every input is rejected straight away."
    skills: [fuzzing-obstacles]
    language: en
    split: tune
  - request: "New week. Where does the business stand and what should I get to first?"
    skills: [monday-brief, business-pulse]
    language: en
    split: test
  - request: "How much interest has the US government paid on what it owes, each year since 2010? I want the official numbers."
    skills: [usfiscaldata, database-lookup]
    language: en
    split: tune
  - request: "Here are September's DAU, activation and retention numbers next to our targets. What stands out, and what should the product team do about it?"
    skills: [metrics-review]
    language: en
    split: test
  - request: "We need a banner for our company's LinkedIn page and a preview picture for when people share our link."
    skills: [image, baoyu-cover-image, generate-image]
    language: en
    split: tune
  - request: "Simulate decaying 2D turbulence in a periodic box at 512x512 and plot the energy spectrum."
    skills: [fluidsim]
    language: en
    split: test
  - request: "This PR touches the login and session code. Does it open any holes that weren't there before?"
    skills: [differential-review, code-review, trailmark-review-gate]
    language: en
    split: tune
  - request: "Our vault will accept any ERC-20 as a deposit. What breaks with things like USDT, or coins that take a fee on transfer?"
    skills: [token-integration-analyzer]
    language: en
    split: test
  - request: "Patients arrive at our clinic about every 6 minutes and we have 3 doctors. Model how long they'd wait if we added a fourth."
    skills: [simpy]
    language: en
    split: tune
  - request: "Here are five long emails from my cofounder. What do they tell you about the way his mind works, compared with mine?"
    skills: [dhdna-profiler]
    language: en
    split: test
  - request: "Find trials of metformin for ageing and give me each one's sample size, dose and results in a table. Abstracts don't have enough."
    skills: [bgpt-paper-search]
    language: en
    split: tune
  - request: "Train a model on MIMIC-IV that predicts who'll be readmitted within 30 days."
    skills: [pyhealth]
    language: en
    split: test
  - request: "daily sync in 5 min, what did I do yesterday?"
    skills: [standup]
    language: en
    split: tune
  - request: "It's that time of year and I have to write up how Priya, who reports to me, has done. Strong delivery, weak on communication."
    skills: [performance-review]
    language: en
    split: test
  - request: "I like NotebookLM but we can't upload our documents to Google. Can I run something like it on our own server?"
    skills: [open-notebook]
    language: en
    split: tune
  - request: "I want to leave Codex running overnight on the test migration. Write what I should give it so that it keeps going until it's really done."
    skills: [goal-prompt, goal-setter]
    language: en
    split: test
  - request: "I'm in-house counsel and we sit down with Acme's lawyers tomorrow about the indemnity cap. Get me ready."
    skills: [meeting-briefing]
    language: en
    split: tune
  - request: "A collaborator sent me sample_04.nd2 and a .mzXML with no explanation. What are these, are they any good, and what can I do with them?"
    skills: [exploratory-data-analysis]
    language: en
    split: test
  - request: "How do we get existing customers to bring their friends? Thinking give $20, get $20."
    skills: [referrals]
    language: en
    split: tune
  - request: "I wrote a SKILL.md telling the agent to always run migrations in a transaction, but it talks itself out of it under pressure. How do I make it stick, and prove that it does?"
    skills: [writing-skills, skill-creator, skill-improver]
    language: en
    split: test
  - request: "The scanner flagged a command injection at utils/archive.py:88. Can an attacker actually get there from outside?"
    skills: [trailmark-finding-triage, fp-check]
    language: en
    split: tune
  - request: "Free users hit the 3-project limit, see our \"Go Pro\" screen, and only 1% pay. Make that screen better."
    skills: [paywalls]
    language: en
    split: test
  - request: "Before I dig into this repo, give me the 30-second picture: what it's written in, how many ways in there are, what it depends on."
    skills: [trailmark-summary]
    language: en
    split: tune
  - request: "Write a page for our site aimed at people who google \"Notion vs us\" or are looking to leave Notion."
    skills: [competitors]
    language: en
    split: test
  - request: "I want to text shoppers who left something in their basket. What do I send, when, and what consent do I need?"
    skills: [sms]
    language: en
    split: tune
  - request: "I have a 2 TB time x lat x lon array and want it in S3 so that workers can read small pieces without downloading the lot."
    skills: [zarr-python]
    language: en
    split: test
  - request: "People like my $2,000 coaching programme but don't buy. I don't want to discount. What can I add or promise to make it a no-brainer?"
    skills: [offers]
    language: en
    split: tune
  - request: "Flour and butter have both gone up. Which of my cakes still make money, and what happens if I charge 10% more?"
    skills: [margin-analyzer, price-check]
    language: en
    split: test
  - request: "I'd like to fuzz our Python YAML loader, including its C accelerator."
    skills: [atheris]
    language: en
    split: tune
  - request: "I have spliced and unspliced counts in a loom file. Can you show which way the cells are differentiating, as arrows on my UMAP?"
    skills: [scvelo]
    language: en
    split: test
  - request: "Make my skincare tips into a set of cute swipeable cards for RedNote."
    skills: [baoyu-xhs-images, huashu-xhs-image]
    language: en
    split: tune
  - request: "58-year-old, newly diagnosed type 2 diabetes, A1c 8.9, hypertensive. Draft goals, meds and follow-up for the next six months for the chart."
    skills: [treatment-plans]
    language: en
    split: test
  - request: "Strip the patient names out of this folder of .dcm files and export each slice as a PNG."
    skills: [pydicom]
    language: en
    split: tune
  - request: "The plan in docs/plan.md has nine tasks. Work through them now, a fresh helper for each, and check each one's work before moving on."
    skills: [subagent-driven-development, executing-plans]
    language: en
    split: test
  - request: "Here's my antibody's heavy chain sequence. Where will sugars get attached, and which mutation would stop that?"
    skills: [glycoengineering]
    language: en
    split: tune
  - request: "A customer just emailed, furious that her order arrived broken for the second time. Sort it out, and tell me how we stop this happening again."
    skills: [handle-complaint, ticket-deflector, draft-response]
    language: en
    split: test
  - request: "Run a Bell state on one of IBM's real machines."
    skills: [qiskit]
    language: en
    split: tune
  - request: "I've got 14 interview transcripts and 300 NPS comments. Boil them down to the main problems, ranked, so I can decide what goes on the roadmap."
    skills: [synthesize-research, research-synthesis, customer-research]
    language: en
    split: test
  - request: "What's the space group of this CIF, and is LiFePO4 stable against the competing phases?"
    skills: [pymatgen]
    language: en
    split: tune
  - request: "I need an H100 for a couple of hours to run this Python function over 10,000 files, and I don't want to manage any servers."
    skills: [modal]
    language: en
    split: test
  - request: "The feed in our Expo app stutters when you scroll on Android."
    skills: [vercel-react-native-skills]
    language: en
    split: tune
  - request: "I'm on the legal team and just got in. What needs my attention today in my inbox, calendar and contract queue?"
    skills: [brief]
    language: en
    split: test
  - request: "I want to get in touch with Dana Liu, VP Ops at Flexport, who's never heard of us. Look her up and write something she'd answer."
    skills: [draft-outreach, cold-email]
    language: en
    split: tune
  - request: "From this list of who emails whom, work out who the key connectors are and what cliques there are."
    skills: [networkx]
    language: en
    split: test
  - request: "Condense this report into a single shareable picture with the five key numbers and how they relate."
    skills: [baoyu-infographic, infographics]
    language: en
    split: tune
  - request: "Before you start on anything, how do you decide which of your skills to use?"
    skills: [using-superpowers]
    language: en
    split: test
  - request: "Build a homepage for my ceramics studio. Please not the usual purple gradient and three cards, I want it to have some character."
    skills: [frontend-design]
    language: en
    split: tune
  - request: "Score this dissertation chapter on its question, method, analysis and writing, with a mark for each. Is it ready to submit?"
    skills: [scholar-evaluation, peer-review]
    language: en
    split: test
  - request: "I need to start on the billing feature but I've half-finished changes in this checkout. Give me a separate copy to work in without stashing."
    skills: [using-git-worktrees]
    language: en
    split: tune
  - request: "Which of these 3,000 screening hits should I throw out as reactive, frequent hitters or unlikely to work orally?"
    skills: [medchem]
    language: en
    split: test
  - request: "Root this Newick file on the outgroup, keep only the mammals, and mark which nodes are duplications."
    skills: [etetoolkit]
    language: en
    split: tune
  - request: "We paid $36,000 up front in January for a year of software. What do I debit and credit for March?"
    skills: [journal-entry, journal-entry-prep]
    language: en
    split: test
  - request: "I need to turn ATAC fragment files into coverage tracks and count overlaps with a peak set, for thousands of samples. Speed matters."
    skills: [gtars, polars-bio, deeptools]
    language: en
    split: tune
  - request: "Look over my PyTeal escrow for ways someone could steal the funds."
    skills: [algorand-vulnerability-scanner]
    language: en
    split: test
  - request: "Put this protein in a box of water, run it for 100 ns and tell me which loops move the most."
    skills: [molecular-dynamics]
    language: en
    split: tune
  - request: "Cut these .svs biopsy scans into 512px patches, skipping the blank glass."
    skills: [histolab, pathml]
    language: en
    split: test
  - request: "Our SOC 2 audit is in ten weeks. Help me keep on top of which controls have evidence and which are still missing it."
    skills: [compliance-tracking]
    language: en
    split: tune
  - request: "The client has changed their mind about how the popup in our Chrome extension should save settings. Last time a tweak like this broke three other things, so let's do it carefully."
    skills: [req-change-workflow]
    language: en
    split: test
  - request: "Seven engineers, five projects next quarter, two people on leave. Can we do it all or do I need to hire?"
    skills: [capacity-plan]
    language: en
    split: tune
  - request: "60% of the people who create an account never make their first project and never come back. What should their first five minutes look like?"
    skills: [onboarding]
    language: en
    split: test
  - request: "remind me I owe Sam the budget draft by Thursday, and what else is on my plate?"
    skills: [task-management]
    language: en
    split: tune
  - request: "What's the best way to plot market share for five brands over three years? Give me the Python, and keep it readable for colour-blind people."
    skills: [data-visualization, create-viz, seaborn, matplotlib]
    language: en
    split: test
  - request: "I own a small landscaping company and just installed this. I use QuickBooks and Gmail. Get me set up."
    skills: [smb-onboard]
    language: en
    split: tune
  - request: "Build a circuit for Sycamore's qubit grid and see how it does with depolarizing noise."
    skills: [cirq]
    language: en
    split: test
  - request: "I have a kinase structure and a SMILES string. Where and how does the molecule sit in the protein?"
    skills: [diffdock, rowan]
    language: en
    split: tune
  - request: "I've got six customers willing to talk next week about how they do expenses. What should I ask them?"
    skills: [user-research, customer-research]
    language: en
    split: test
  - request: "Slack, the wiki and an old email each say something different about our API rate limit. Pull them together into one answer and tell me which to trust."
    skills: [knowledge-synthesis, search]
    language: en
    split: tune
  - request: "Someone shared a spreadsheet about the Berlin office costs a few months ago. No idea if it was Slack, Drive or email."
    skills: [search]
    language: en
    split: test
  - request: "Does the implementation really do what the whitepaper says? List everywhere they differ."
    skills: [spec-to-code-compliance]
    language: en
    split: tune
  - request: "We want to add face login for users in the EU and Illinois. Are we allowed to, and whose sign-off do we need?"
    skills: [compliance-check]
    language: en
    split: test
  - request: "I run a cafe and I'm swamped, not even sure what to ask. What can you help me with?"
    skills: [smb-router]
    language: en
    split: tune
  - request: "Our app goes public in three weeks and we have 400 people on a waitlist. What do we do before, on the day and after?"
    skills: [launch]
    language: en
    split: test
  - request: "Which genes and existing drugs are connected to both Crohn's and psoriasis?"
    skills: [primekg, database-lookup]
    language: en
    split: tune
  - request: "Write the five messages that new trial users should get in their inbox over their first two weeks."
    skills: [emails, email-sequence]
    language: en
    split: test
  - request: "We had a patient with a really unusual reaction to lamotrigine and I'd like to write it up for BMJ."
    skills: [clinical-reports]
    language: en
    split: tune
  - request: "I'd like an agent to check our ads and rankings every Monday on its own and act on what it finds. How should that be set up?"
    skills: [marketing-loops]
    language: en
    split: test
  - request: "Where are we with the applicants for the two backend roles? Anyone stuck waiting on us?"
    skills: [recruiting-pipeline]
    language: en
    split: tune
  - request: "The bank says $84,210 and the ledger says $81,975 at 30 June. Help me find the difference."
    skills: [reconciliation]
    language: en
    split: test
  - request: "I've a C function parse_packet(buf, len), built with clang. What's the simplest way to hammer it with generated inputs and catch crashes?"
    skills: [libfuzzer, aflpp, harness-writing]
    language: en
    split: tune
  - request: "I have 5,000 hotel reviews labelled fake or genuine. Have an LLM come up with explanations for what separates them, and test each against the data."
    skills: [hypogenic]
    language: en
    split: test
  - request: "Four clients are more than a month late paying me. Nudge them, but go easy on Hendersons, they're usually good."
    skills: [invoice-chase]
    language: en
    split: tune
  - request: "Put this Next.js site online and send me the URL."
    skills: [deploy-to-vercel, vercel-cli-with-tokens]
    language: en
    split: test
  - request: "This Postgres query uses DISTINCT ON and generate_series. How do I write it for Snowflake?"
    skills: [sql-queries, write-query]
    language: en
    split: tune
  - request: "Read this GenBank file, pull out every coding region and write the proteins to FASTA."
    skills: [biopython]
    language: en
    split: test
  - request: "Write a customer success story about how Brightside Dental halved no-shows with our product."
    skills: [content-creation, draft-content]
    language: en
    split: tune
  - request: "How many reads support the alternate allele at chr7:55191822 in tumor.bam?"
    skills: [pysam]
    language: en
    split: test
  - request: "I need a standard dataset for blood-brain barrier permeability, with the same train/test split other papers use, so I can compare my model."
    skills: [pytdc, deepchem]
    language: en
    split: tune
  - request: "Do KRAS-mutant lung cancer lines need SHOC2 to survive more than other lines do?"
    skills: [depmap]
    language: en
    split: test
  - request: "We spend $5k a month on Google and Facebook and each lead costs $140. How should I change the targeting and budget?"
    skills: [ads]
    language: en
    split: tune
  - request: "Everything we know about enterprise SSO is scattered over dozens of Notion pages. Read them and write me one summary that links back."
    skills: [notion-research-documentation]
    language: en
    split: test
  - request: "Here's the text of our About page. Keep the message but tighten it, it's wordy and a bit stiff."
    skills: [copy-editing]
    language: en
    split: tune
  - request: "This library has nothing explaining how to install or use it. Write something a newcomer could follow."
    skills: [documentation]
    language: en
    split: test
  - request: "Come up with new GFP variants that keep the chromophore residues, and give me a vector per sequence for my classifier."
    skills: [esm]
    language: en
    split: tune
  - request: "What should I know about Ramp before I try to sell to them?"
    skills: [account-research]
    language: en
    split: test
  - request: "If I delete pgi in E. coli iML1515, does it still grow on glucose, and how much succinate could it make?"
    skills: [cobrapy]
    language: en
    split: tune
  - request: "We just went through my release notes routine for the third time. Package it so that you can do it the same way in future sessions."
    skills: [skill-creator, writing-skills]
    language: en
    split: test
  - request: "A groupby and two joins on a 12 GB CSV take 20 minutes in pandas. I have 64 GB of RAM. Make it fast."
    skills: [polars]
    language: en
    split: tune
  - request: "Make a one-page visual timeline of the history of vaccines for our waiting room, with accurate dates."
    skills: [infographics, baoyu-infographic]
    language: en
    split: test
  - request: "cargo-mutants left 340 survivors. Which are harmless, which need a unit test, and which should I fuzz?"
    skills: [genotoxic]
    language: en
    split: tune
  - request: "You keep saying the browser extension isn't connected, but it's installed and Chrome is open."
    skills: [chrome-mcp-troubleshooting]
    language: en
    split: test
  - request: "Fill in this visa application with my details: form.pdf"
    skills: [pdf]
    language: en
    split: tune
  - request: "these screenshots are 6 MB each, make them smaller for my blog"
    skills: [baoyu-compress-image]
    language: en
    split: test
  - request: "I'm combining single-cell data from four labs and the cells cluster by lab, not by type. Harmony wasn't enough."
    skills: [scvi-tools]
    language: en
    split: tune
  - request: "This test fails about one run in five. I've tried three fixes and none of them held. Stop guessing and find out why."
    skills: [systematic-debugging, debug]
    language: en
    split: test
  - request: "The customer sent back their own MSA. Compare it with our standard positions on liability and IP and mark up what we should push back on."
    skills: [review-contract, contract-review, contract-copilot]
    language: en
    split: tune
  - request: "My paper got a poster slot at NeurIPS. It has to be A0 portrait, and the paper's on Overleaf."
    skills: [latex-posters, pptx-posters]
    language: en
    split: test
  - request: "Upload each night's plate reader files to my LabArchives notebook automatically."
    skills: [labarchive-integration]
    language: en
    split: tune
  - request: "I have an hour free for the phone this afternoon. Which prospects should I ring, and what do I say?"
    skills: [call-list, lead-triage]
    language: en
    split: test
  - request: "Write up what we just agreed about the caching approach and put it in the team's Notion, so people can find it later."
    skills: [notion-knowledge-capture]
    language: en
    split: tune
  - request: "Our codebase has got messy and I've been given one sprint for cleanup. Where would it pay off most?"
    skills: [tech-debt]
    language: en
    split: test
  - request: "Figure 3 needs four panels with error bars and stars for the p-values, at Nature's column width."
    skills: [scientific-visualization]
    language: en
    split: tune
  - request: "After yesterday's demo with Northwind I'd like to send their CFO something polished, in their colours, showing how we'd fit their setup."
    skills: [create-an-asset, sales-enablement]
    language: en
    split: test
  - request: "Turn post.md into a nicely styled web page, keeping the code colours and the equations."
    skills: [baoyu-markdown-to-html]
    language: en
    split: tune
  - request: "Go through the complaints and bad reviews since May, tell me the three things to fix, and write replies I can reuse."
    skills: [customer-pulse-check, customer-pulse]
    language: en
    split: test
  - request: "My professor's .m script fails with \"Index exceeds the number of array elements\" and I only have Octave."
    skills: [matlab]
    language: en
    split: tune
  - request: "Here are the sites of our three main rivals: linear.app, height.app, shortcut.com. Put together a file on each: who they target, what they charge, where they're weak."
    skills: [competitor-profiling, competitive-brief, competitive-intelligence]
    language: en
    split: test
  - request: "We have $30k and six weeks to get 500 HR managers to sign up for our webinar. Lay out what we say, where, and when."
    skills: [campaign-plan]
    language: en
    split: tune
  - request: "我们要给 App 加一个会员积分功能，下周要交给开发，帮我把用户怎么用、每一步的规则和验收条件一条条跟我确认着写下来。"
    skills: [prd-doc-writer, prd-test-writer, write-spec]
    language: zh
    split: test
  - request: "上个月去深圳出差的高铁票、酒店和吃饭的票都在下载文件夹里，财务催我交单子了。"
    skills: [invoice-organizer]
    language: zh
    split: tune
  - request: "这个文件夹里是我写的小工具，从来没用过 git，想放到我的 GitHub 上。"
    skills: [git-push]
    language: zh
    split: test
  - request: "做了个帮人记账的小程序，还不知道叫什么好。"
    skills: [product-naming]
    language: zh
    split: tune
  - request: "这篇稿子缺几张图，帮我弄好直接插到 md 里，要用网上能打开的地址，别用本地路径。"
    skills: [huashu-image-upload, piclist-upload]
    language: zh
    split: test
  - request: "明早要发的公众号推文还差一张头图，讲的是 AI 编程。"
    skills: [huashu-wechat-image, handdrawn-article-illustrator, baoyu-cover-image]
    language: zh
    split: tune
  - request: "1.3 版的需求文档定了，你照着里面的验收条件自己测，挂了自己修，最后告诉我哪些过了、哪些还得人来点。"
    skills: [prd-auto-test-loop]
    language: zh
    split: test
  - request: "我想把这篇讲 RAG 的内容做成几张横版的图，字要少、风格一致。你不用画，给我能贴到即梦里的描述就行。"
    skills: [image-assistant]
    language: zh
    split: tune
  - request: "想做一个 Mac 上的剪贴板工具，先给我看看主窗口长什么样，要像苹果自家的应用。"
    skills: [macos-product-design]
    language: zh
    split: test
  - request: "昨天下午在钉钉上开的评审会有录音，帮我看看会上给我派了什么活。"
    skills: [dingtalk-minutes]
    language: zh
    split: tune
  - request: "想在产品里加个类似收藏夹的东西，具体怎么交互还没想好，先多画几种草图让我挑。"
    skills: [design-exploration, brainstorming]
    language: zh
    split: test
  - request: "每次开新对话你都把这个项目的事忘光了，能不能在这个目录里弄点东西让你以后记得住？"
    skills: [memory-init, project-init]
    language: zh
    split: tune
  - request: "一审输了，法院判我们赔 80 万，文书在附件里。还值得往上打吗？从哪里突破？"
    skills: [litigation-analysis, legal-case-analysis]
    language: zh
    split: test
  - request: "领导只收 docx，把 report.md 转一下，正文仿宋、标题黑体、首行缩进两格。"
    skills: [md2word, docx]
    language: zh
    split: tune
  - request: "我开了家奶茶店叫“茶小满”，想把这个名字注册下来，该报哪几类？能过吗？"
    skills: [trademark-assistant]
    language: zh
    split: test
  - request: "这段口播稿我对着镜头念特别别扭，像在读论文，帮我顺一顺。"
    skills: [huashu-script-polish]
    language: zh
    split: tune
  - request: "我有六场直播的文字稿，想整理成一套分章节、能拿去给学员上的课。"
    skills: [course-generator]
    language: zh
    split: test
  - request: "暂存区里攒了三十多个文件，有修 bug 的也有改文档的，别混在一个 commit 里。"
    skills: [git-batch-commit]
    language: zh
    split: tune
  - request: "读者说我这篇一看就是 ChatGPT 写的，满篇“不是……而是……”。帮我改掉，事实别动。"
    skills: [de-ai-polish, huashu-proofreading]
    language: zh
    split: test
  - request: "下期 B 站想讲怎么用 Cursor 做网站，十分钟左右，先给我两三种讲法比一比。"
    skills: [huashu-video-outline]
    language: zh
    split: tune
  - request: "听说 Kimi 昨天出了新模型，帮我多找几个来源核实下到底更新了啥，存起来我写稿要用。"
    skills: [huashu-info-search, huashu-research]
    language: zh
    split: test
  - request: "三个小时的访谈录音要整理成文字，我这台电脑太旧跑不动，用线上的服务吧。"
    skills: [tingwu-asr, funasr-transcribe]
    language: zh
    split: tune
  - request: "feature 分支合到 main 的时候冲突了一大片，我怕把同事的代码盖掉，怎么弄才稳妥？"
    skills: [git-workflow]
    language: zh
    split: test
  - request: "Multica 里装的那些技能好久没动了，看看源头有没有新版，都升一下。"
    skills: [multica-skill-update]
    language: zh
    split: tune
  - request: "这几年写了一百多篇专栏，有出版社来问。你看看这些东西够不够出一本，还是做成别的更合适？"
    skills: [article2book]
    language: zh
    split: test
  - request: "帮我求 x²·e^(-x)·sin x 的不定积分，要精确的表达式，不要数值解。"
    skills: [sympy]
    language: zh-en
    split: tune
  - request: "把图灵的生平画成几页给小学生看的漫画。"
    skills: [baoyu-comic]
    language: zh-en
    split: test
  - request: "这是门店过去两年每天的销量，不想自己训练模型，直接给我估一下未来 30 天，带上下限。"
    skills: [timesfm-forecasting, aeon, statsmodels]
    language: zh-en
    split: tune
  - request: "注册按钮有两个版本，每天大概两千访客，要跑多久才能看出哪个真的更好？"
    skills: [ab-testing]
    language: zh-en
    split: test
  - request: "我们有五万个样本的 VCF，每周还在增加，每次重新合并太慢了，想按区间和样本快速查。"
    skills: [tiledbvcf]
    language: zh-en
    split: tune
  - request: "这个用 C 写的网络守护进程要上线了，帮我查查有没有缓冲区溢出、释放后使用之类的漏洞。"
    skills: [c-review]
    language: zh-en
    split: test
  - request: "哪里能下载到公开的肺癌 CT 影像？我要几百例来训练分割模型。"
    skills: [imaging-data-commons]
    language: zh-en
    split: tune
  - request: "想知道官网上有多少人点了“免费试用”、都是从哪个渠道来的，埋点该怎么做？"
    skills: [analytics]
    language: zh-en
    split: test
  - request: "把这段话配上这两张图发到我的推特。"
    skills: [baoyu-post-to-x]
    language: zh-en
    split: tune
  - request: "上网查一下这个月固态电池有什么新进展，要带出处。"
    skills: [perplexity-search, parallel-web, research-lookup]
    language: zh-en
    split: test
