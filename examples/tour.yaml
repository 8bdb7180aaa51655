# A 12-second video that needs no files of yours:  hostd render examples/tour.yaml -o tour.mp4
output: tour.mp4
size: 1080p
scenes:
  - pattern: fractal        # or `image: photo.jpg`, or `video: clip.mp4`
    duration: 5s
    zoom: in
    caption: Stills and clips, with camera moves
  - pattern: test
    duration: 5s
    pan: right
    transition: fade
    caption: 'Text as typed: "quotes", {braces}, [brackets], Ελληνικά, Кириллица'
  - color: "#14213d"
    duration: 4s
    transition: wipeleft
    caption: tour.mp4.job.json names the encoder
audio:
  - tone: 220               # or `file: music.mp3`
  - tone: 330
    at: 4s
loudness: -16
